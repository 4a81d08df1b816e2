package family

// UniPC is the config of diffusers' UniPCMultistepScheduler.
type UniPC struct {
	Karras   *bool   `json:"use_karras_sigmas"` // nil if the model has no such config
	SigmaMax float64 `json:"sigma_max"`
	SigmaMin float64 `json:"sigma_min"`
	Shift    float64 `json:"flow_shift"`
	Order    int     `json:"solver_order"`
	Solver   string  `json:"solver_type"`
}

// ReadUniPC returns the folder's config, over that scheduler's defaults.
func (f *Files) ReadUniPC() (UniPC, error) {
	// Without limits of its own, the scheduler takes those of its default betas.
	c := UniPC{SigmaMax: 157.40728, SigmaMin: 0.010001329, Shift: 1, Order: 2, Solver: "bh2"}
	err := f.ReadJSON(SchedulerFile, &c)
	return c, err
}

// UsesKarras reports whether its noise levels are Karras's.
func (c UniPC) UsesKarras() bool { return c.Karras != nil && *c.Karras }

// CheckSolver refuses a variant of UniPC that cosmos lacks, unless the job names its own sampler.
func (c UniPC) CheckSolver(s Spec) error {
	if c.Order == 2 && c.Solver == "bh2" || s.Given("sampler") {
		return nil
	}
	return s.Errorf("recipe", "diffusers would run UniPC of order %d with %.20q, as the model's scheduler says, and cosmos has order 2 with bh2; "+
		"add --sampler unipc to take that", c.Order, c.Solver)
}
