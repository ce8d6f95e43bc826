package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"
	"trimtab.dev/sdk/plugin"
)

const maxChartBytes = 48 << 20

// chart is the asset with one parent's values, and without the subcharts that those turn off.
type chart struct {
	*helm.Chart
	values map[string]any
	inputs inputs
}

// inputs are the digests that tell one revision from the next.
type inputs struct {
	Chart  string `json:"chart"`
	Values string `json:"values"`
}

func loadChart(cx *plugin.Context, parent parent) (*chart, error) {
	if parent.Metadata.Namespace == "" {
		return nil, plugin.Terminal("InvalidParent", "a release needs a namespace, so its kind cannot be cluster-scoped")
	}
	if err := chartutil.ValidateReleaseName(parent.Metadata.Name); err != nil {
		return nil, plugin.Terminal("InvalidParent", "its name is that of the release: "+err.Error())
	}
	var defaults map[string]any
	if err := cx.Config(&defaults); err != nil {
		return nil, err
	}
	cx.Watchdog(stepLimit, "loading the chart")
	asset, err := cx.Asset("chart")
	if err != nil {
		return nil, err
	}
	loaded, err := readChart(asset, loader.MergeMaps(defaults, parent.Spec))
	if err != nil {
		return nil, plugin.Terminal("InvalidChart", "cannot load the chart: "+err.Error())
	}
	return loaded, nil
}

func readChart(asset []byte, values map[string]any) (*chart, error) {
	archive.MaxDecompressedChartSize = maxChartBytes
	read := readFolder
	if bytes.HasPrefix(asset, []byte("\x1f\x8b")) {
		read = archive.LoadArchiveFiles
	}
	files, err := read(bytes.NewReader(asset))
	if err != nil {
		return nil, err
	}
	// Packing the same files again is no upgrade.
	contents := map[string][sha256.Size]byte{}
	for _, file := range files {
		contents[file.Name] = sha256.Sum256(file.Data)
	}
	loaded, err := loader.LoadFiles(files)
	if err != nil {
		return nil, err
	}
	if loaded.Metadata.Type == "library" {
		return nil, errors.New("library charts are not installable")
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(one *helm.Chart) bool { return one.Name() == wanted.Name }) {
			return nil, fmt.Errorf("charts/ lacks %s; `helm dependency build` fetches it", wanted.Name)
		}
	}
	result := &chart{Chart: loaded, values: values, inputs: inputs{digest(contents), digest(values)}}
	return result, chartutil.ProcessDependencies(loaded, values)
}

// readFolder reads the host's archive of a folder as Helm reads the folder itself.
func readFolder(asset io.Reader) ([]*archive.BufferedFile, error) {
	var files []*archive.BufferedFile
	rules := ignore.Empty()
	for entries := tar.NewReader(asset); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("it is neither a folder nor a .tgz archive: %w", err)
		}
		data, err := io.ReadAll(entries)
		if err == nil && header.Name == ignore.HelmIgnore {
			rules, err = ignore.Parse(bytes.NewReader(data))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
		files = append(files, &archive.BufferedFile{Name: header.Name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))})
	}
	rules.AddDefaults()
	return slices.DeleteFunc(files, func(file *archive.BufferedFile) bool { return isIgnored(rules, file.Name) }), nil
}

func isIgnored(rules *ignore.Rules, name string) bool {
	for kind := byte(tar.TypeReg); name != "." && name != "/"; name, kind = path.Dir(name), tar.TypeDir {
		if rules.Ignore(name, (&tar.Header{Name: name, Typeflag: kind}).FileInfo()) {
			return true
		}
	}
	return false
}

// each visits the chart and its subcharts.
func each(chart *helm.Chart, visit func(*helm.Chart)) {
	visit(chart)
	for _, subchart := range chart.Dependencies() {
		each(subchart, visit)
	}
}

// mentions says whether a template, a file or a value may use one of these words.
func (c *chart) mentions(words ...string) (found bool) {
	has := func(text []byte) bool {
		return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
	}
	each(c.Chart, func(one *helm.Chart) {
		for _, file := range one.Raw {
			if !strings.HasSuffix(file.Name, ".md") && !strings.HasSuffix(file.Name, "NOTES.txt") {
				found = found || has(file.Data)
			}
		}
	})
	return found || has(fmt.Append(nil, c.values))
}
