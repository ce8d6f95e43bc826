package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trimtab.dev/sdk/plugin"
)

// missingCRDs are the objects in crds/ that the cluster lacks. As in Helm, one that exists is never changed or deleted.
func missingCRDs(cluster *cluster, chart *chart) ([]object, error) {
	var missing []object
	for _, file := range chart.CRDObjects() {
		objects, err := parseAll(string(file.File.Data))
		if err != nil {
			return nil, plugin.Terminal("InvalidChart", fmt.Sprintf("%s: %v", file.Filename, err))
		}
		for _, crd := range objects {
			isServed, err := serves(cluster, crd.text("spec", "group"), crd.text("spec", "names", "kind"))
			if err != nil {
				return nil, cluster.noted(err)
			}
			isRepeated := slices.ContainsFunc(missing, func(other object) bool { return other.id("") == crd.id("") })
			if !isServed && !isRepeated {
				missing = append(missing, crd.instruct("deletion-policy", "Retain").instruct("stage", strconv.Itoa(crdStage)))
			}
		}
	}
	return missing, nil
}

func serves(cluster *cluster, group, kind string) (bool, error) {
	versions, err := cluster.APIVersions()
	for _, version := range versions {
		if strings.HasPrefix(version, group+"/") {
			if kinds, err := cluster.Kinds(version); err != nil || slices.Contains(kinds, kind) {
				return err == nil, err
			}
		}
	}
	return false, err
}
