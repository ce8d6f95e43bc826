package main

import (
	"slices"
	"strings"
)

// keepPasswordsWithVolumes retains the Secrets with generated values if a volume outlasts the release. Its data may be
// locked by them, and a later release of the same name finds them there.
func keepPasswordsWithVolumes(rendered *rendered, values []*generated, cluster *cluster) {
	if !slices.ContainsFunc(rendered.all(), leavesVolume) {
		return
	}
	for _, one := range rendered.objects {
		id := one.id(cluster.namespace)
		isIn := func(at place) bool { return strings.HasPrefix(at.Field, id+" data.") }
		hasValue := func(value *generated) bool { return slices.ContainsFunc(value.Places, isIn) }
		// A chart looks up its own Secret to keep what it once generated.
		if one.groupKind() == "Secret" && (slices.ContainsFunc(values, hasValue) || cluster.lookedUp[id]) {
			one.instruct("deletion-policy", "Retain")
		}
	}
}

func leavesVolume(one object) bool {
	claims, _ := one.at("spec", "volumeClaimTemplates").([]any)
	return one.groupKind() == "PersistentVolumeClaim" ||
		(len(claims) > 0 && one.text("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") != "Delete")
}
