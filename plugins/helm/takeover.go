package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	"trimtab.dev/sdk/plugin"
)

const maxRecordBytes = 64 << 20

// helmRelease is a release of this name and chart that Helm still has on record.
type helmRelease struct {
	secrets []object
	// No release of ours stands for it yet. Only then are the other fields set.
	isToTakeOver bool
	record       helmRecord
	objects      map[string]object
}

// helmRecord is the part of Helm's record of a revision that matters here.
type helmRecord struct {
	Version int
	Info    struct {
		Status       string
		LastDeployed time.Time `json:"last_deployed"`
	}
	Chart struct {
		Metadata  struct{ Name, Version string }
		Templates []struct {
			Name string
			Data []byte
		}
	}
	Config   map[string]any
	Manifest string
}

func findHelmRelease(cluster *cluster, chart *chart, stored *release) (found helmRelease, err error) {
	if stored != nil && stored.TakenOverAt == 0 {
		return found, nil
	}
	secrets, err := plugin.Find[object](cluster.Context, secrets, "", "owner=helm,name="+cluster.parent.Metadata.Name)
	if len(secrets) == 0 {
		if isAbsent(err) {
			err = nil
		}
		return found, err
	}
	version := func(secret object) int {
		number, _ := strconv.Atoi(secret.text("metadata", "labels", "version"))
		return number
	}
	last := slices.MaxFunc(secrets, func(one, other object) int { return version(one) - version(other) })
	if stored != nil && version(last) <= stored.TakenOverAt {
		return helmRelease{secrets: secrets}, nil
	}
	record, err := readRecord(last)
	if err != nil {
		return found, plugin.Terminal("TakeoverRefused", fmt.Sprintf("cannot read Helm's Secret/%s: %v", last.name(), err))
	}
	if record.Chart.Metadata.Name != chart.Name() || record.Info.Status == "uninstalled" {
		return found, nil
	}
	if why := record.difference(chart); why != "" {
		return found, plugin.Terminal("TakeoverRefused", "Helm has a release of this name, which is not taken over while "+why)
	}
	objects, err := parseAll(record.Manifest)
	found = helmRelease{secrets: secrets, isToTakeOver: true, record: record, objects: map[string]object{}}
	for _, one := range objects {
		found.objects[one.id(cluster.namespace)] = one
	}
	return found, err
}

func readRecord(secret object) (record helmRecord, err error) {
	// Helm encodes it, and so does Kubernetes.
	decode := func(text io.Reader) io.Reader { return base64.NewDecoder(base64.StdEncoding, text) }
	unzipped, err := gzip.NewReader(decode(decode(bytes.NewBufferString(secret.text("data", "release")))))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxRecordBytes)).Decode(&record)
	}
	return record, err
}

// difference is why taking the release over would change it. A parent that lacks its values could do harm.
func (r helmRecord) difference(chart *chart) string {
	if r.Info.Status != "deployed" {
		return fmt.Sprintf("its last revision is %s; finish or roll back that with helm", r.Info.Status)
	}
	isSame := r.Chart.Metadata.Version == chart.Metadata.Version && len(r.Chart.Templates) == len(chart.Templates)
	for _, theirs := range r.Chart.Templates {
		isSame = isSame && slices.ContainsFunc(chart.Templates, func(ours *common.File) bool {
			return ours.Name == theirs.Name && bytes.Equal(ours.Data, theirs.Data)
		})
	}
	if !isSame {
		return fmt.Sprintf("it has other templates, of version %s; upgrade it to this chart with helm", r.Chart.Metadata.Version)
	}
	theirs, theirError := valuesutil.CoalesceValues(chart.Chart, r.Config)
	ours, ourError := valuesutil.CoalesceValues(chart.Chart, chart.values)
	if path := firstDifference("spec", theirs.AsMap(), ours.AsMap()); path != "" || theirError != nil || ourError != nil {
		return fmt.Sprintf("%s differs from its values, which `helm get values` prints", path)
	}
	return ""
}

func firstDifference(path string, one, other any) string {
	some, isMap := one.(map[string]any)
	others, isAlsoMap := other.(map[string]any)
	if !isMap || !isAlsoMap {
		if reflect.DeepEqual(one, other) {
			return ""
		}
		return path
	}
	for _, key := range sortedKeys(some, others) {
		if found := firstDifference(path+"."+key, some[key], others[key]); found != "" {
			return found
		}
	}
	return ""
}

// start goes on where Helm has left off, so no hook runs.
func (h helmRelease) start(inputs inputs) release {
	at := h.record.Version
	return release{Revision: at, IsInstall: at == 1, Time: h.record.Info.LastDeployed.UTC(), Inputs: inputs, TakenOverAt: at}
}

// records takes Helm's Secrets out of its sight, once the objects are ours. They keep their data, and go with the parent.
func (h helmRelease) records() (records []object) {
	for _, secret := range h.secrets {
		labels, _ := secret.at("metadata", "labels").(map[string]any)
		labels = maps.Clone(labels)
		labels["owner"] = "trimtab"
		record := object{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": secret.name(), "labels": labels}}
		records = append(records, record.instruct("ignore-fields", "data, type").instruct("deletion-policy", "WithParent"))
	}
	return records
}
