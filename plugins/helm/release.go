package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"trimtab.dev/sdk/plugin"
)

const (
	releaseKey      = "release-v1"
	maxReleaseBytes = 900 << 10
)

// event is what a revision is, as Helm's hooks name it after "pre-" and "post-". One that was taken over has none.
type event string

const (
	install  event = "install"
	upgrade  event = "upgrade"
	rollback event = "rollback"
	deletion event = "delete"
)

// release is what one call leaves for the next, in a Secret. Every later version must read this form.
type release struct {
	Revision  int       `json:"revision"`
	Event     event     `json:"event,omitempty"`
	IsInstall bool      `json:"isInstall,omitempty"`
	Time      time.Time `json:"time"`
	Inputs    inputs    `json:"inputs"`
	// Those of the revision before an upgrade.
	Previous inputs `json:"previous,omitzero"`
	// An upgrade began before the hooks after the install had worked, so it runs those too.
	OwesInstall bool `json:"owesInstall,omitempty"`
	// The runs of this revision.
	Done           []string `json:"done,omitempty"`
	Pending        []string `json:"pending,omitempty"`
	HasDeleteHooks bool     `json:"hasDeleteHooks,omitempty"`

	Generated []*generated `json:"generated,omitempty"`
	// The revision that Helm had reached.
	TakenOverAt int   `json:"takenOverAt,omitempty"`
	Pins        []pin `json:"pins,omitempty"`
}

func (c *cluster) releaseSecret() object {
	name := "trimtab-helm." + strings.ToLower(c.parent.Kind) + "." + c.parent.Metadata.Name
	return object{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name}}
}

// release is nil if nothing is stored.
func (c *cluster) release() (stored *release, err error) {
	secret, err := c.live(c.releaseSecret())
	if secret == nil {
		return nil, err
	}
	text, err := base64.StdEncoding.DecodeString(secret.text("data", releaseKey))
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil || stored == nil || slices.ContainsFunc(stored.Generated, (*generated).isDamaged) {
		return nil, plugin.Terminal("InvalidRelease", fmt.Sprintf("Secret/%s is damaged; restore or delete it", secret.name()))
	}
	return stored, nil
}

// withRelease puts the Secret before all else, so that nothing is written that it does not account for.
func withRelease(cluster *cluster, release release, output []object) ([]any, error) {
	text, err := json.Marshal(release)
	if err != nil {
		return nil, err
	}
	if len(text) > maxReleaseBytes {
		return nil, plugin.Terminal("InvalidRelease", fmt.Sprintf("the generated values take more than %dKi", maxReleaseBytes>>10))
	}
	secret := cluster.releaseSecret().instruct("stage", strconv.Itoa(releaseStage))
	secret["data"] = map[string]any{releaseKey: text}
	return toOutput(append([]object{secret}, output...)), nil
}

// advance gives the revision for these inputs, once no hook of the last one is at work.
func advance(cluster *cluster, stored *release, inputs inputs, now time.Time) (release, error) {
	if stored != nil && stored.Inputs == inputs && stored.Event != deletion {
		return *stored, nil
	}
	isWritten := cluster.parent.wasSynced(stored != nil && len(stored.Pending) == 0)
	if stored != nil && len(stored.Pending) > 0 {
		for _, kind := range []plugin.Kind{{APIVersion: "batch/v1", Kind: "Job"}, {APIVersion: "v1", Kind: "Pod"}} {
			all, err := cluster.dependents(kind)
			if err != nil {
				return release{}, err
			}
			for _, live := range all {
				key := runKey(live.annotation(runMark), live.id(cluster.namespace))
				if !slices.Contains(stored.Pending, key) {
					continue
				}
				isWritten = isWritten || strings.HasPrefix(key, "post-")
				if isAtWork(live) {
					return release{}, plugin.Wait(fmt.Sprintf("the hook %s/%s is still running; delete it to go on at once", kind.Kind, live.name()))
				}
				if _, isDone := finishedAt(live); isDone {
					stored.Done = append(stored.Done, key)
					stored.Pending = slices.DeleteFunc(stored.Pending, func(other string) bool { return other == key })
				}
			}
		}
	}
	return next(stored, inputs, isWritten, now), nil
}

// `isWritten` says whether the chart's objects have ever been.
func next(stored *release, wanted inputs, isWritten bool, now time.Time) release {
	if stored == nil && !isWritten {
		return release{Revision: 1, Event: install, IsInstall: true, Time: now, Inputs: wanted}
	}
	last := release{Revision: 1}
	if stored != nil {
		last = *stored
	}
	next := last
	next.Revision, next.Time, next.Inputs = last.Revision+1, now, wanted
	isOnce := func(key string) bool { return strings.Contains(key, "-install ") }
	next.Done = slices.DeleteFunc(slices.Clone(last.Done), func(key string) bool { return !isOnce(key) })
	if last.Event == install && (!isWritten || slices.ContainsFunc(last.Pending, func(key string) bool { return strings.HasPrefix(key, "pre-") })) {
		return next
	}
	next.Event, next.IsInstall, next.Previous = upgrade, false, last.Inputs
	if last.Event == upgrade && last.Previous == wanted && last.Inputs.Chart != wanted.Chart {
		next.Event, next.Previous = rollback, inputs{}
	}
	if next.OwesInstall = slices.ContainsFunc(last.Pending, isOnce); !next.OwesInstall {
		next.Done = nil
	}
	return next
}
