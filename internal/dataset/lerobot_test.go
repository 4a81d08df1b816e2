package dataset

import (
	"strings"
	"testing"

	"cosmos/internal/dataset/lerobot"
	"cosmos/internal/job/ledger"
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

func TestDataSetsInFoldersOfOneNameAreToldApart(t *testing.T) {
	for name, want := range map[string]string{"episode_000001": "pick", "day2/pick/episode_000001": "day2/pick", "pick-2/episode_000001": "pick-2"} {
		if got := sourceName(&lerobot.DataSet{Folder: "/data/day2/pick/"}, &ledger.Episode{Name: name}); got != want {
			t.Errorf("%s is from %s, want %s", name, got, want)
		}
	}
}
