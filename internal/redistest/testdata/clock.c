// A preloaded library that shifts the wall clock by the seconds that the file
// $REDISTEST_CLOCK holds, as a native 64-bit integer. It allocates nothing and
// looks up no symbol, because jemalloc reads the clock while it starts.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift;

__attribute__((constructor)) static void map_shift(void) {
	int fd = open(getenv("REDISTEST_CLOCK"), O_RDONLY);
	void *mapped = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED) abort();
	close(fd);
	shift = mapped;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
	int result = syscall(SYS_clock_gettime, clock, now);
	if (result == 0 && clock == CLOCK_REALTIME && shift) now->tv_sec += *shift;
	return result;
}

int gettimeofday(struct timeval *restrict out, void *restrict zone) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct timeval *volatile wanted = out; // Redis passes NULL, which the header rules out.
	if (wanted) *wanted = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
	if (zone) *(struct timezone *)zone = (struct timezone){0, 0};
	return 0;
}

time_t time(time_t *out) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	if (out) *out = now.tv_sec;
	return now.tv_sec;
}
