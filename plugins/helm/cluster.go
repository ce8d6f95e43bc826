package main

import (
	"encoding/json"
	"errors"
	"slices"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"trimtab.dev/sdk/plugin"
)

var secrets = plugin.Kind{APIVersion: "v1", Kind: "Secret"}

// cluster is what one parent's release can read.
type cluster struct {
	*plugin.Context
	parent    parent
	namespace string
	owned     map[plugin.Kind][]object
	// The ids that lookup was asked for.
	lookedUp map[string]bool
	// The first read that failed. Helm keeps only the text of an error, and this one may pass.
	failedRead error
}

func newCluster(cx *plugin.Context, parent parent) *cluster {
	return &cluster{Context: cx, parent: parent, namespace: parent.Metadata.Namespace, owned: map[plugin.Kind][]object{}, lookedUp: map[string]bool{}}
}

// dependents has none of a kind that the Reconciler does not declare.
func (c *cluster) dependents(kind plugin.Kind) ([]object, error) {
	if _, isKnown := c.owned[kind]; !isKnown {
		found, err := plugin.Dependents[object](c.Context, kind)
		if err != nil && !isAbsent(err) {
			return nil, err
		}
		c.owned[kind] = found
	}
	return c.owned[kind], nil
}

// dependent has the host's latest writes, which a reference may lack.
func (c *cluster) dependent(declared object) (object, error) {
	all, err := c.dependents(declared.kind())
	id := declared.id(c.namespace)
	if at := slices.IndexFunc(all, func(live object) bool { return live.id(c.namespace) == id }); at >= 0 {
		return all[at], nil
	}
	return nil, err
}

// live also finds an object that was restored from a backup, or that is not the parent's yet but may be read.
func (c *cluster) live(declared object) (object, error) {
	if own, err := c.dependent(declared); own != nil || err != nil {
		return own, err
	}
	found, err := plugin.Get[object](c.Context, declared.kind(), declared.text("metadata", "namespace"), declared.name())
	if found != nil {
		return *found, nil
	}
	if isAbsent(err) {
		err = nil
	}
	return nil, err
}

// lookup is the template function. What is not granted is an error, since "none" would be a guess.
func (c *cluster) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	wanted, found := plugin.Kind{APIVersion: apiVersion, Kind: kind}, map[string]any{}
	var answer any
	var err error
	switch {
	case name != "":
		metadata := map[string]any{"namespace": namespace, "name": name}
		c.lookedUp[object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}.id(c.namespace)] = true
		answer, err = plugin.Get[json.RawMessage](c.Context, wanted, namespace, name)
	default:
		if namespace == "" {
			namespace = "*"
		}
		var items []json.RawMessage
		items, err = plugin.Find[json.RawMessage](c.Context, wanted, namespace, "")
		answer = map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": object{}, "items": items}
	}
	if err != nil {
		return found, c.noted(err)
	}
	text, err := json.Marshal(answer)
	if err == nil && string(text) != "null" {
		// Whole numbers stay whole, as in Helm.
		err = kubejson.Unmarshal(text, &found)
	}
	return found, err
}

func (c *cluster) noted(err error) error {
	if c.failedRead == nil {
		c.failedRead = err
	}
	return err
}

func isAbsent(err error) bool {
	failure, isFailure := errors.AsType[*plugin.Failure](err)
	return isFailure && (failure.Reason == "NotDeclared" || failure.Reason == "NotServed")
}

func isTerminal(err error) bool {
	failure, isFailure := errors.AsType[*plugin.Failure](err)
	return isFailure && failure.Terminal
}
