// Token quotas, as in Gemini (Chen and others, 2021): one job at a time holds the GPU's token, for about one burst.
package main

import (
	"cmp"
	"math"
	"slices"
	"time"

	"cugate"
)

const window = 500 * time.Millisecond // Use fades at this rate, and a job that has waited so long goes next.

type account struct {
	id                cugate.JobID
	least, most, used float64 // Shares of the GPU.
	servedAt          time.Duration
}

type tokens struct {
	cugate.Hooks
	host           cugate.Host
	quota, fadedAt time.Duration
	jobs           map[cugate.JobID]*account
	busy           []*account
	holder         *account
}

func (t *tokens) JobJoined(job cugate.Job) {
	t.jobs[job.ID] = &account{id: job.ID}
	t.JobChanged(job)
	t.host.SetJobMode(job.ID, cugate.Closed)
}

func (t *tokens) JobChanged(job cugate.Job) {
	least, _ := cugate.ParseFraction(job.Labels["min-share"])
	most, _ := cugate.ParseFraction(job.Labels["max-share"])
	t.jobs[job.ID].least, t.jobs[job.ID].most = least, cmp.Or(most, math.Inf(1))
}

func (t *tokens) JobLeft(job cugate.JobID) { delete(t.jobs, job) }
func (t *tokens) Completed(it cugate.Work) {
	t.jobs[it.Job].used += it.GPUTime.Seconds() / window.Seconds()
}
func (t *tokens) Timer(uint32) { t.pass() }

func (t *tokens) JobBusy(job cugate.JobID) {
	if t.busy = append(t.busy, t.jobs[job]); t.holder == nil {
		t.pass()
	}
}

func (t *tokens) JobIdle(job cugate.JobID) {
	if t.busy = slices.DeleteFunc(t.busy, func(it *account) bool { return it.id == job }); t.holder == t.jobs[job] {
		t.host.SetTimer(0, 200*time.Microsecond) // If it is only between two bursts, it is back in time to compete.
	}
}

// claim is highest for a job that has waited too long, then for one below its minimum, then for the least served.
func (t *tokens) claim(job *account) float64 {
	if waited := t.host.Now() - job.servedAt; waited > window {
		return 1 + waited.Seconds()
	}
	return cmp.Or(max(job.least-job.used, 0), -job.used)
}

// pass takes the token back, and gives it to the best claim of the jobs below their maximum.
func (t *tokens) pass() {
	for _, job := range t.jobs {
		job.used *= math.Exp((t.fadedAt - t.host.Now()).Seconds() / window.Seconds())
	}
	if t.fadedAt = t.host.Now(); t.holder != nil {
		t.host.SetJobMode(t.holder.id, cugate.Closed)
	}
	within := slices.DeleteFunc(slices.Clone(t.busy), func(job *account) bool { return job.used >= job.most })
	burst := time.Duration(0)
	if t.holder = nil; len(within) > 0 {
		t.holder = slices.MaxFunc(within, func(a, b *account) int { return cmp.Compare(t.claim(a), t.claim(b)) })
		t.holder.servedAt, burst = t.host.Now(), t.host.JobPending(t.holder.id).Time
		t.host.SetJobMode(t.holder.id, cugate.Gated)
	}
	if len(t.busy) > 0 {
		t.host.SetTimer(0, max(min(burst, t.quota), t.quota/4, time.Millisecond))
	}
}

func init() {
	cugate.Export(cugate.Definition{
		Name:     "tokens",
		About:    "Passes one token between jobs, within their labels min-share and max-share",
		Settings: []cugate.Setting{{Key: "quota", Fallback: "20ms", About: "The longest that a token lasts"}},
		New: func(host cugate.Host, setup *cugate.Setup) (cugate.Policy, error) {
			return &tokens{host: host, quota: setup.Duration("quota"), jobs: map[cugate.JobID]*account{}}, nil
		},
	})
}

func main() {}
