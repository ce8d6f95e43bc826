package main

import trimtab "trimtab.dev/sdk"

type spec struct {
	Who string `json:"who"`
}

// reconcile returns all the objects that should exist for one parent.
func reconcile(cx *trimtab.Context, parent trimtab.Parent[spec]) ([]trimtab.Object, error) {
	greeting := "Hello, " + parent.Spec.Who + "!"
	cx.SetStatus(trimtab.Object{"greeting": greeting})
	return []trimtab.Object{{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   trimtab.Object{"name": parent.Metadata.Name},
		"data":       trimtab.Object{"greeting": greeting},
	}}, nil
}

func main() {
	trimtab.Run(reconcile)
}
