// Command handler keeps a ConfigMap for each Greeting, or with the argument "finalize" takes it away.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

type object = map[string]any

type state struct {
	Object     object              `json:"object"`
	Dependents map[string][]object `json:"dependents"`
	Events     []object            `json:"events,omitempty"`
}

func reconcile(s *state) {
	name, to := s.Object["metadata"].(object)["name"], s.Object["spec"].(object)["to"]
	s.Object["status"] = object{"phase": "Greeted"}
	s.Dependents["configmap.v1"] = []object{{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   object{"name": name},
		"data":       object{"message": fmt.Sprintf("%s, %s!", os.Getenv("SALUTATION"), to)},
	}}
}

func finalize(s *state) {
	s.Dependents["configmap.v1"] = []object{}
	s.Events = []object{{"type": "Normal", "reason": "Parted", "message": "Goodbye"}}
}

func main() {
	var s state
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		log.Fatal(err)
	}
	if len(os.Args) > 1 && os.Args[1] == "finalize" {
		finalize(&s)
	} else {
		reconcile(&s)
	}
	if err := json.NewEncoder(os.Stdout).Encode(s); err != nil {
		log.Fatal(err)
	}
}
