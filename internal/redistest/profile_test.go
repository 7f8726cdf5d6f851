package redistest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestServiceAppliesItsProfile(t *testing.T) {
	t.Parallel()
	strict := redistest.StartService(t, redistest.Profile{
		HiddenInfo: []string{"run_id:"}, Missing: []string{"wait", "client getname"}, NotInScripts: []string{"time"},
		OneSlot: true, NeedsKey: true, DeclaredKeys: true, MaxArguments: 3, MaxScript: 100,
	}).Client()
	stock := redistest.StartService(t, redistest.Profile{}).Client()

	for _, c := range []struct {
		command []any
		refusal string
	}{
		{[]any{"WAIT", 0, 1}, "unknown command"},
		{[]any{"client", "GETNAME"}, "unknown command"},
		{[]any{"client", "id"}, ""},
		{[]any{"time"}, ""},
		{[]any{"eval", "return redis.call('TIME')", 1, "a"}, "not allowed from script"},
		{[]any{"eval", "return redis.pcall('TIME')", 1, "a"}, "not allowed from script"},
		{[]any{"eval", "return 1", 0}, "without any input keys"},
		{[]any{"eval", "return 1", 2, "a", "b"}, "CROSSSLOT"},
		{[]any{"eval", "return redis.call('EXISTS', unpack(KEYS))", 2, "a", "{a}b"}, ""},
		{[]any{"eval", "return redis.call('EXISTS', KEYS[1], 'b')", 1, "a"}, "undeclared"},
		{[]any{"eval", "return redis.call('SET', 'b', KEYS[1])", 1, "a"}, "undeclared"},
		{[]any{"eval", "return 1", 1, "a", 2, 3, 4}, "too many"},
		{[]any{"script", "load", "return 1" + strings.Repeat(" ", 100)}, "too long"},
	} {
		if err := stock.Do(t.Context(), c.command...).Err(); err != nil && !strings.Contains(err.Error(), redis.Nil.Error()) {
			t.Errorf("%v without a profile: %v", c.command, err)
		}
		err := strict.Do(t.Context(), c.command...).Err()
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%v: got %v, want %q", c.command, err, c.refusal)
		}
	}

	for rdb, shown := range map[*redis.Client]bool{strict: false, stock: true} {
		info := rdb.Info(t.Context()).Val()
		if strings.Contains(info, "run_id:") != shown || !strings.Contains(info, "tcp_port:") {
			t.Errorf("run_id is to be shown: %t, but INFO is:\n%s", shown, info)
		}
		script := redis.NewScript(`return string.find(redis.call('INFO'), 'run_id:') and 1 or 0`)
		digest := script.Hash()
		if loaded := script.Load(t.Context(), rdb).Val(); loaded != digest || !script.Exists(t.Context(), rdb).Val()[0] {
			t.Errorf("the script %s was loaded as %s", digest, loaded)
		}
		if found, err := script.EvalSha(t.Context(), rdb, []string{"a"}).Bool(); err != nil || found != shown {
			t.Errorf("a script found run_id: %t, %v, want %t", found, err, shown)
		}
	}
}
