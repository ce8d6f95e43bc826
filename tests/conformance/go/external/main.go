// Keeps a monitor at /monitors/<name> for each Monitor. The API's fields are those of the spec.
package main

import (
	"trimtab.dev/sdk/plugin/external"
	"trimtab.dev/sdk/plugin/object"
	"trimtab.dev/sdk/plugin/web"
)

func init() { external.Register(monitors{}) }

func main() {}

type (
	monitors struct{}
	target   = external.Target[object.Object]
	observed = external.Observed[object.Object]
)

func path(monitor target) string { return "/monitors/" + web.Encode(monitor.Spec.Text("name")) }

func (monitors) Describe() external.Description {
	return external.Description{
		Identity:        []string{"spec.name"},
		Immutable:       []string{"spec.region"},
		LateInitialized: []string{"spec.schedule.seconds"},
		Comparators:     map[string]external.Comparator{"spec.expect": external.Document},
	}
}

func (monitors) Observe(session *external.Session, monitor target) (*observed, error) {
	response, err := session.Send("api", web.NewRequest("GET", path(monitor)))
	if err != nil {
		return nil, err
	}
	if response.Status == 404 {
		return nil, external.ErrNotFound
	}
	found := &observed{}
	return found, response.JSON(&found.Spec)
}

func (monitors) Create(session *external.Session, monitor target) (any, error) {
	return nil, web.Success(session.Send("api", web.NewRequest("POST", "/monitors").JSON(monitor.Spec)))
}

func (monitors) Update(session *external.Session, monitor target, _ object.Object) error {
	return web.Success(session.Send("api", web.NewRequest("PUT", path(monitor)).JSON(monitor.Spec)))
}

func (monitors) Delete(session *external.Session, monitor target) error {
	return web.Success(session.Send("api", web.NewRequest("DELETE", path(monitor))))
}
