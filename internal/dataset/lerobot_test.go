package dataset

import (
	"strings"
	"testing"

	"cosmos/internal/dataset/lerobot"
)

func TestAnExportIsNotReplacedOnceItsRecordingsAreGone(t *testing.T) {
	set := must(lerobot.Open("../../testdata/lerobot/v3.0"))
	variantOf := func(episode int) []*variant {
		return []*variant{{item: lerobot.Item{Set: set, Episode: set.Episodes[episode], Origin: lerobot.Origin{Source: "pick"}}}}
	}
	monday := &inventory{Episodes: must(Export{}.checkRecordings(t.Context(), &inventory{}, variantOf(2)))}
	if _, err := (Export{}).checkRecordings(t.Context(), monday, variantOf(0)); err != nil {
		t.Errorf("an episode that is only no longer chosen: %v", err)
	}
	set.Episodes = set.Episodes[:2]
	if _, err := (Export{}).checkRecordings(t.Context(), monday, variantOf(0)); err == nil || !strings.Contains(err.Error(), "pick/episode_000002") {
		t.Errorf("an episode that is gone: %v", err)
	}
}
