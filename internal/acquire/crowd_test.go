package acquire

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

func TestWaitersRestInTheOrderOfTheQueue(t *testing.T) {
	var c crowd
	early, late := time.UnixMicro(1), time.UnixMicro(2)
	for _, l := range []*listener{{id: "B", arrival: late}, {id: "D", arrival: early}, {id: "A", arrival: late}, {id: "C", arrival: early}} {
		c.rest(l)
	}
	var order script.ID
	for place := c.resting.Front(); place != nil; place = place.Next() {
		l, _ := place.Value.(*listener)
		order += l.id
	}
	if order != "CDAB" {
		t.Fatalf("they rest in the order %s", order)
	}
}
