package job

import (
	"context"
	"sync"

	"cosmos/internal/guard"
	"cosmos/internal/model"
	"cosmos/internal/model/hub"
	"cosmos/internal/settings"
)

// A Preview reviews jobs for a dry run. It uses no device and downloads nothing, and it looks
// at a model only for a job that has files. It is safe for concurrent use.
type Preview struct {
	Guard guard.Guard // may be nil
	Hub   hub.Options

	models sync.Map // by ModelOf, a func() modelFacts
}

// modelFacts are what a review needs of a model. They are zero if it is not on this machine.
type modelFacts struct {
	id       modelID
	complete func(settings.Settings) (settings.Settings, error)
}

// Review returns what [Runner.Review] would.
func (p *Preview) Review(ctx context.Context, j Job) Review {
	if !j.hasFiles() {
		return j.unmade()
	}
	c := criteria{guard: p.Guard}
	if j.Precision == settings.Auto {
		c.ignored = []string{"precision"}
	}
	var ids []modelID
	for _, s := range stagesOf(j.Settings) {
		ids = append(ids, p.facts(ctx, s).id)
	}
	c.model = joinIDs(ids)

	facts := p.facts(ctx, j.Settings)
	if facts.complete != nil {
		if completed, err := facts.complete(j.Settings); err == nil {
			j.Settings = completed
		}
	}
	if facts.complete == nil { // the model's own config may set these
		for _, key := range j.Keys() {
			if key.Group == settings.RecipeGroup && !j.Given(key.Name) {
				c.ignored = append(c.ignored, key.Name)
			}
		}
	}
	return c.review(ctx, j)
}

func (p *Preview) facts(ctx context.Context, s settings.Settings) modelFacts {
	once, _ := p.models.LoadOrStore(ModelOf(s), sync.OnceValue(func() modelFacts {
		offline := p.Hub
		offline.Offline = true
		m, err := model.Open(ctx, s, offline)
		if err != nil {
			return modelFacts{}
		}
		defer m.Close()
		id, _, err := identify(ctx, m, s, func(string) {})
		if err != nil {
			return modelFacts{}
		}
		return modelFacts{id, m.Complete}
	}))
	return once.(func() modelFacts)()
}
