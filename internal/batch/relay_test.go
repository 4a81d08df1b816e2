package batch

import (
	"errors"
	"testing"
)

func TestRelayKeepsOrderAndTheFirstError(t *testing.T) {
	early, late := errors.New("early"), errors.New("late")
	const endless = 1 << 60
	for _, c := range []struct {
		items, failAt, wantSeen int
		want                    error
	}{
		{0, -1, 0, late}, {5, -1, 5, late}, {256, -1, 256, late}, {1000, -1, 1000, late},
		{5, 4, 5, early}, {1000, 999, 1000, early}, {endless, 300, 301, early},
	} {
		seen := 0
		err := relay(func(each func(int) error) error {
			for i := range c.items {
				if err := each(i); err != nil {
					return err
				}
			}
			return late
		}, func(i int) error {
			if i != seen {
				t.Errorf("item %d came in place %d", i, seen)
			}
			if seen++; i == c.failAt {
				return early
			}
			return nil
		})
		if !errors.Is(err, c.want) || seen != c.wantSeen {
			t.Errorf("%+v: got %v after %d items", c, err, seen)
		}
	}
}
