package hub

import (
	"context"
	"errors"
	"slices"

	"cosmos/internal/sys/usage"
)

// A Plan is what it takes to bring some requests into the cache.
type Plan struct {
	// Snapshots has one for each request, in their order. Their files are there after Fetch.
	Snapshots []Snapshot
	// Bytes is what remains to be downloaded. Files with the same content count once, and
	// not at all if the cache has that content for any repository.
	Bytes int64

	downloads []*download
	progress  Progress
}

// Plan finds out what the cache lacks of the requests. If it lacks nothing, Plan makes no
// connection and writes nothing. Otherwise it tries every repository's gate, and reports
// the closed ones together. Only then does it fetch the indexes, which name the shards.
func (c *Client) Plan(ctx context.Context, requests ...Request) (*Plan, error) {
	merged, places := merge(requests)
	snapshots := make([]Snapshot, len(merged))
	plan := &Plan{progress: c.options.Progress}
	var closed closedGates
	var refused error
	for i, r := range merged {
		snapshot, d, err := c.resolve(ctx, r)
		snapshots[i] = snapshot
		switch gate, isGate := errors.AsType[closedGates](err); {
		case isGate:
			closed = closed.with(gate)
		case usage.Is(err) && refused == nil:
			refused = err
		case err != nil && !usage.Is(err):
			return nil, errors.Join(closed.err(), err)
		case d != nil:
			plan.downloads = append(plan.downloads, d)
			defer d.remote.close()
		}
	}
	if err := errors.Join(closed.err(), refused); err != nil {
		return nil, err
	}

	for _, d := range plan.downloads {
		if err := d.addShards(ctx); err != nil {
			return nil, err
		}
	}
	for _, place := range places {
		plan.Snapshots = append(plan.Snapshots, snapshots[place])
	}
	plan.Bytes = findMissing(plan.downloads).bytes
	return plan, nil
}

// FetchSmall checks that there is room for the whole plan, and fetches all but the weights, unannounced.
// Until Fetch, the files are found only through Snapshots.
func (p *Plan) FetchSmall(ctx context.Context) error {
	var small []*download
	for _, d := range p.downloads {
		defer d.remote.close()
		small = append(small, d.only(IsSmall))
	}
	if err := findMissing(p.downloads).prepare(); err != nil {
		return err
	}
	return findMissing(small).fetch(ctx, noProgress{})
}

// Fetch carries out the plan.
func (p *Plan) Fetch(ctx context.Context) error {
	for _, d := range p.downloads {
		defer d.remote.close()
	}
	if err := findMissing(p.downloads).fetch(ctx, p.progress); err != nil {
		return err
	}
	// Only now, so that a failed update leaves each revision at its last whole snapshot.
	for _, d := range p.downloads {
		if err := d.cache.setRef(d.remote.revision, d.commit); err != nil {
			return err
		}
	}
	return nil
}

// merge joins the requests for one revision, so that they get one commit. It also
// returns the place of each request among the joined ones.
func merge(requests []Request) (merged []Request, places []int) {
	for _, r := range requests {
		r.Revision = r.revision()
		i := slices.IndexFunc(merged, func(m Request) bool { return m.Repo == r.Repo && m.Revision == r.Revision })
		if i < 0 {
			i, merged = len(merged), append(merged, r)
		} else {
			merged[i].Files = All(merged[i].Files, r.Files)
		}
		places = append(places, i)
	}
	return merged, places
}

// resolve returns r's snapshot, and the download that fills it unless the cache has it all.
func (c *Client) resolve(ctx context.Context, r Request) (Snapshot, *download, error) {
	cache, err := c.openCache(r)
	if err != nil {
		return Snapshot{}, nil, err
	}
	snapshot, lacks := cache.find(r.Revision, r.Files)
	switch variable := offlineVariable(); {
	case lacks == "" && !c.options.Update:
		return snapshot, nil, nil
	case c.options.Offline:
		return Snapshot{}, nil, usage.Errorf("the cache %s lacks %s of %s", cache.root, lacks, r.Repo)
	case variable != "" && lacks == "":
		return Snapshot{}, nil, usage.Errorf("cannot update %s while %s is set; unset it", r.Repo, variable)
	case variable != "":
		return Snapshot{}, nil, usage.Errorf("the cache %s lacks %s of %s, and %s is set; unset it to download", cache.root, lacks, r.Repo, variable)
	}

	d := &download{cache: cache, update: c.options.Update}
	if d.remote, err = newRemote(r, c.options, c.timing); err != nil {
		return Snapshot{}, nil, err
	}
	if err := d.choose(ctx, r.Files); err != nil {
		d.remote.close()
		return Snapshot{}, nil, err
	}
	return Snapshot{cache.snapshot(d.commit), d.commit}, d, nil
}
