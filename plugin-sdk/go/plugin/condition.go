package plugin

import "trimtab.dev/sdk/plugin/object"

// Condition is an entry of status.conditions. The host merges by type, and adds the transition time. A
// metav1.Condition does as well.
type Condition struct {
	// Such as Ready. Synced and Drifted are the host's.
	Type string `json:"type"`
	// True, False or Unknown.
	Status string `json:"status"`
	// One word in UpperCamelCase, for programs.
	Reason string `json:"reason"`
	// The details, for people.
	Message string `json:"message"`
}

// NewCondition is one that is true or false.
func NewCondition(conditionType string, holds bool, reason, message string) Condition {
	if holds {
		return Condition{conditionType, "True", reason, message}
	}
	return Condition{conditionType, "False", reason, message}
}

// ConditionOf is that of a live object of any type, or nil.
func ConditionOf(live any, conditionType string) *Condition {
	// What is no object has no conditions.
	fields, _ := object.From(live)
	for _, found := range fields.Maps("status", "conditions") {
		if found.Text("type") == conditionType {
			return &Condition{conditionType, found.Text("status"), found.Text("reason"), found.Text("message")}
		}
	}
	return nil
}

// IsTrue is false for nil too.
func (c *Condition) IsTrue() bool { return c != nil && c.Status == "True" }
