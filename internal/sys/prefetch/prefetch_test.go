package prefetch

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	tens      = slices.Values([]int{10, 20, 30, 40, 50})
	errBroken = errors.New("broken")
)

func three(_ context.Context, n int) ([]int, error) { return []int{n, n + 1, n + 2}, nil }

func collect(ctx context.Context, load func(context.Context, int) ([]int, error), opt Options) (all [][]int, last error) {
	for batch, err := range Batches(ctx, tens, load, opt) {
		last = err
		if err == nil {
			all = append(all, batch)
		}
	}
	return all, last
}

func TestBatchesKeepTheOrder(t *testing.T) {
	want := [][]int{{10, 11, 12, 20}, {21, 22, 30, 31}, {32, 40, 41, 42}, {50, 51, 52}}
	for _, size := range []int{0, 1, 100} {
		if got, err := collect(t.Context(), three, Options{CacheSize: size, BatchSize: 4}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("cache of %d: %v, %v", size, got, err)
		}
	}
}

func TestShuffleIsSeededAndLosesNothing(t *testing.T) {
	order := func(shuffle *rand.Rand) []int {
		batches, _ := collect(t.Context(), three, Options{CacheSize: 6, BatchSize: 2, Shuffle: shuffle})
		return slices.Concat(batches...)
	}
	seeded := func(seed uint64) []int { return order(rand.New(rand.NewPCG(seed, 0))) }
	if got := seeded(1); !slices.Equal(got, seeded(1)) || slices.Equal(got, seeded(2)) || !slices.Equal(slices.Sorted(slices.Values(got)), order(nil)) {
		t.Errorf("seed 1 gives %v, and seed 2 gives %v", got, seeded(2))
	}
}

func TestAnErrorFollowsTheBatchesBeforeIt(t *testing.T) {
	got, err := collect(t.Context(), func(ctx context.Context, n int) ([]int, error) {
		if n == 30 {
			return nil, errBroken
		}
		return three(ctx, n)
	}, Options{CacheSize: 10, BatchSize: 4})
	if !errors.Is(err, errBroken) || !reflect.DeepEqual(got, [][]int{{10, 11, 12, 20}}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTheCacheFillsAheadAndNoFurther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int32
		count := func(ctx context.Context, n int) ([]int, error) {
			loads.Add(1)
			return three(ctx, n)
		}
		for range Batches(t.Context(), tens, count, Options{CacheSize: 6, BatchSize: 1}) {
			synctest.Wait()
			break
		}
		// One variant was taken and six waited, so the eighth, of the third input, had no room.
		if loads.Load() != 3 {
			t.Errorf("%d inputs were loaded, want 3", loads.Load())
		}
	})
}

func TestLeavingTheLoopStopsTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := false
		slow := func(ctx context.Context, n int) ([]int, error) {
			if n > 10 {
				<-ctx.Done()
				stopped = true
			}
			return three(ctx, n)
		}
		for range Batches(t.Context(), tens, slow, Options{CacheSize: 6, BatchSize: 1}) {
			synctest.Wait()
			break
		}
		if !stopped {
			t.Error("load outlived the loop")
		}
	})
}

func TestCancellingSkipsWhatIsCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range Batches(ctx, tens, three, Options{CacheSize: 100, BatchSize: 1}) {
			synctest.Wait()
			cancel()
			errs = append(errs, err)
		}
		if !slices.Equal(errs, []error{nil, context.Canceled}) {
			t.Errorf("got %v", errs)
		}
	})
}
