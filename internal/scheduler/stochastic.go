package scheduler

import "math"

// renoise is the sampler of distilled models: each step adds all of the next level's noise to x0 (Song et al. 2023).
// Reference: FlowMatchEulerDiscreteScheduler with stochastic_sampling in diffusers.
func renoise(sigmas []float64, i int) []Sum {
	return []Sum{sum(X, Term{1, Estimate}, Term{sigmas[i+1], Eps})}
}

// eulerAncestral takes Euler's step to below the next level, and adds noise to come back up to it.
// Reference: sample_euler_ancestral_RF in ComfyUI, which chooses the lower level in flow time.
func eulerAncestral(sigmas []float64, i int) []Sum {
	sigma, next := sigmas[i], sigmas[i+1]
	t := Timestep(next)
	down := min(Sigma(t*t/Timestep(sigma)), next)
	return []Sum{sum(X, Term{down / sigma, X}, Term{1 - down/sigma, Estimate}, Term{math.Sqrt((next - down) * (next + down)), Eps})}
}

// dpmpp2MSDE is SDE-DPM-Solver++(2M) with the midpoint rule (Lu et al. 2022).
// Reference: sample_dpmpp_2m_sde in ComfyUI. That draws from a Brownian tree, whose
// noise has the same distribution as ours but other values.
func dpmpp2MSDE(sigmas []float64, i int) []Sum {
	sigma, next := sigmas[i], sigmas[i+1]
	h := math.Log(sigma / next)
	b, slope := -math.Expm1(-2*h), 0.0
	if i > 0 {
		slope = 0.5 * h / math.Log(sigmas[i-1]/sigma)
	}
	return []Sum{sum(X, Term{math.Exp(-2 * h), X}, Term{b * (1 + slope), Estimate}, Term{-b * slope, Previous}, Term{next * math.Sqrt(b), Eps})}
}

// erSDE is ER-SDE-Solver-3 (Cui et al. 2023), which expands x0 in σ to its second derivative.
// Reference: sample_er_sde in ComfyUI.
func erSDE(sigmas []float64, i int) []Sum {
	const points = 200 // of the two integrals
	phi := func(sigma float64) float64 { return sigma * (math.Exp(math.Pow(sigma, 0.3)) + 10) }
	sigma, next := sigmas[i], sigmas[i+1]
	r, dt := phi(next)/phi(sigma), next-sigma
	first, second := dt, dt*dt/2 // the weights of the derivatives
	for k := range points {
		at := next - dt*float64(k)/points
		area := -dt / points * phi(next) / phi(at)
		first, second = first+area, second+area*(at-sigma)
	}

	var recent, older float64 // the weights of x0 − Previous, and of Previous − Earlier
	if i == 1 {
		recent = first / (sigma - sigmas[0])
	} else if i > 1 {
		second /= (sigma - sigmas[i-2]) / 2
		recent, older = (first+second)/(sigma-sigmas[i-1]), -second/(sigmas[i-1]-sigmas[i-2])
	}
	return []Sum{sum(X, Term{r, X}, Term{1 - r + recent, Estimate}, Term{older - recent, Previous}, Term{-older, Earlier},
		Term{math.Sqrt(max(next*next-sigma*sigma*r*r, 0)), Eps})}
}
