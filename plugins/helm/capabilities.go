package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"trimtab.dev/sdk/plugin"
)

// capabilities is .Capabilities. Templates may copy it, which would lose a private field.
type capabilities struct {
	KubeVersion *common.KubeVersion
	HelmVersion any
}

// served answers for the render that is under way.
var served struct {
	cluster *cluster
	chart   *chart
	all     versionSet
	// The API versions whose kinds are not known.
	failing map[string]error
}

type versionSet []string

func newCapabilities(cluster *cluster, chart *chart) (*capabilities, error) {
	served.cluster, served.chart, served.all, served.failing = cluster, chart, nil, map[string]error{}
	text, err := cluster.ServerVersion()
	if err != nil {
		return nil, err
	}
	version, err := common.ParseKubeVersion(text)
	if err != nil {
		return nil, fmt.Errorf("the server's version: %w", err)
	}
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, plugin.Terminal("InvalidChart", fmt.Sprintf("the chart needs Kubernetes %s, and this is %s", wanted, text))
	}
	helmVersion := common.DefaultCapabilities.HelmVersion
	if build, isKnown := debug.ReadBuildInfo(); isKnown {
		for _, module := range build.Deps {
			if module.Path == "helm.sh/helm/v4" {
				helmVersion.Version = module.Version
			}
		}
	}
	return &capabilities{version, helmVersion}, nil
}

// APIVersions has each API version and each kind in it. Those in crds/ count, since Helm installs them first.
func (capabilities) APIVersions() (versionSet, error) {
	if served.all != nil {
		return served.all, nil
	}
	versions, err := served.cluster.APIVersions()
	if err != nil {
		return nil, served.cluster.noted(err)
	}
	all := slices.Clone(versions)
	for _, version := range versions {
		var kinds []string
		kinds, served.failing[version] = served.cluster.Kinds(version)
		for _, kind := range kinds {
			all = append(all, version+"/"+kind)
		}
	}
	crds, err := missingCRDs(served.cluster, served.chart)
	for _, crd := range crds {
		listed, _ := crd.at("spec", "versions").([]any)
		for _, entry := range listed {
			if fields, _ := entry.(map[string]any); fields["served"] == true {
				version := crd.text("spec", "group") + "/" + object(fields).text("name")
				all = append(all, version, version+"/"+crd.text("spec", "names", "kind"))
			}
		}
	}
	slices.Sort(all)
	served.all = slices.Compact(all)
	return served.all, err
}

// Has fails for a kind of an API that does not answer, since "no" could prune objects.
func (set versionSet) Has(wanted string) (bool, error) {
	if slices.Contains(set, wanted) {
		return true, nil
	}
	if err := served.failing[wanted[:max(0, strings.LastIndex(wanted, "/"))]]; err != nil {
		return false, served.cluster.noted(err)
	}
	return false, nil
}
