package script

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/redistest"
)

func TestEverySlotHasASalt(t *testing.T) {
	for slot := range uint16(Slots) {
		if key := SlotCounter("app:", slot); slotOf(key) != slot || !Reserved(key) {
			t.Fatalf("%q is in slot %d, not %d, or is not reserved", key, slotOf(key), slot)
		}
	}
}

func TestCompanionsShareTheirLocksSlot(t *testing.T) {
	server := redistest.StartLoneCluster(t)
	text := rapid.StringOfN(rapid.RuneFrom([]rune("{}a:é\x00")), 0, 6, -1)
	for seed := range 300 {
		prefix := text.Example(seed)
		key := NewKey(prefix, text.Example(-seed))
		marker := ValueKey([]Key{key, key}).Lock
		for _, k := range []string{key.Lock, key.Ledger, SlotCounter(prefix, key.Slot), marker} {
			if slot := server.Do("cluster", "keyslot", k); slot != int64(key.Slot) {
				t.Fatalf("%q is in slot %d, and %q in %d", k, slot, key.Lock, key.Slot)
			}
		}
	}
}

// What follows is format 1, as released. Later versions must go on reading it.
const (
	storedID     = "ABCDEFGHIJKLMN22222222Z3"
	storedHolder = "holdfast1 1798761600000 w 1798761600000123 " + storedID + " s 2 5 10000 2000 1 4242 web-1 nightly report"
	storedPush   = storedID + " 1798761600000123 1798761600000456 1500"
	storedToken  = "hf1_QUJDREVGR0hJSktMTU4yMjIyMjIyMlozIDE3OTg3NjE2MDAwMDAxMjMgcyAyIDUgMTAwMDAgMSA0IGFwcDo2IHBvb2wgMZAL7RE"
	storedLedger = "app:job:holdfast:ledger:plok"
)

var storedClaim = Credential{ID: storedID, Fence: 1798761600000123}

func TestFormat1(t *testing.T) {
	spec := Spec{Kind: Semaphore, Permits: 2, Limit: 5, TTL: 10 * time.Second, PID: 4242, Host: "web-1", Label: "nightly report"}
	holder, _ := ParseHolder(storedHolder)
	push, _ := ParsePush(storedPush)
	token, _ := ParseToken(storedToken)
	wantToken := Token{storedClaim, Spec{Kind: Semaphore, Permits: 2, Limit: 5, TTL: 10 * time.Second}, 1, "app:", []string{"pool 1"}}
	for _, pair := range [][2]any{
		{holder, Holder{Spec: spec, Credential: storedClaim, Since: time.UnixMilli(1798761600000)}},
		{spec.ticket(storedID, true), storedHolder[43:]},
		{push, Push{storedClaim, time.UnixMicro(1798761600000456), 1500 * time.Millisecond}},
		{wantToken.String(), storedToken},
		{token, wantToken},
		{NewKey("app:", "job").Ledger, storedLedger},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
}

func TestAnyChangeDamagesAToken(t *testing.T) {
	for i := range len(storedToken) {
		for _, damaged := range []string{storedToken[:i], storedToken[:i] + string(storedToken[i]^1) + storedToken[i+1:]} {
			if _, err := ParseToken(damaged); err == nil {
				t.Fatalf("%s was accepted", damaged)
			}
		}
	}
}

func FuzzToken(f *testing.F) {
	f.Add(storedID+" 17 m 1 0 10000 1 4 app:3 job", "name")
	f.Fuzz(func(t *testing.T, body, name string) {
		// The checksum would stop nearly everything, so the body goes in directly.
		if token, err := parseTokenBody(body); err == nil {
			token.Names[0] = name
			if again, err := ParseToken(token.String()); err != nil || !reflect.DeepEqual(again, token) {
				t.Fatalf("%+v came back as %+v, %v", token, again, err)
			}
		}
		if _, err := ParseToken(body); err != nil && len(body) > 40 && strings.Contains(err.Error(), body) {
			t.Fatal("the error shows the token")
		}
	})
}

func FuzzStoredValue(f *testing.F) {
	f.Add(storedHolder, "h "+storedID+" 1798761610000 "+storedHolder)
	f.Add(Marker+"shared 2", "w "+storedID+" 1798761600000000 1798761602000 "+storedHolder[43:])
	f.Fuzz(func(t *testing.T, value, line string) {
		var state State
		for _, more := state.Next(Key{}); more; _, more = state.Next(Key{}) {
			state.Add(Answer{numbers: []int64{0, 1000}, texts: []string{value, line}})
		}
		for _, h := range state.Holders {
			if h.Kind != Foreign && (!h.ID.Valid() || h.Fence < 0 || h.Fence >= 1<<53 || h.TTL < 0) {
				t.Fatalf("read %+v", h)
			}
		}
	})
}

func FuzzPush(f *testing.F) {
	f.Add(storedPush)
	f.Fuzz(func(t *testing.T, message string) {
		if push, ok := ParsePush(message); ok && (!push.ID.Valid() || push.Fence <= 0 || push.Lifetime < 0) {
			t.Fatalf("read %+v", push)
		}
	})
}

// Two clients that took the same names in different orders could deadlock.
func TestSeveralKeysComeInTheOneOrder(t *testing.T) {
	names := []string{"{t}c", "b", "{t}a", "a", "{t}b", "b", "{u}z", "c", "{t}a", "{u}y"}
	var want []Key
	for _, name := range names {
		want = append(want, NewKey("app:", name))
	}
	slices.SortFunc(want, Key.Compare)
	if got := NewKeys("app:", names); !slices.Equal(got, slices.Compact(want)) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
