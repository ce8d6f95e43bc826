"""Keeps a monitor at `/monitors/<name>` for each Monitor. The API's fields are those of the spec."""

from urllib.parse import quote

from trimtab import Absent, Description, External, Object, Observed, Parent, Session


def path(target: Parent[Object]) -> str:
    return f"/monitors/{quote(target.spec['name'], safe='')}"


class Monitor(External):
    def describe(self) -> Description:
        return Description(
            identity=["spec.name"],
            immutable=["spec.region"],
            late_initialized=["spec.schedule.seconds"],
            comparators={"spec.expect": "document"},
        )

    def observe(self, session: Session, target: Parent[Object]) -> Observed | Absent:
        response = session.request("api", "GET", path(target))
        return Absent() if response.status == 404 else Observed(response.json())

    def create(self, session: Session, target: Parent[Object]) -> None:
        session.request("api", "POST", "/monitors", json=target.spec).success()

    def update(self, session: Session, target: Parent[Object], observed: Object) -> None:
        session.request("api", "PUT", path(target), json=target.spec).success()

    def delete(self, session: Session, target: Parent[Object]) -> None:
        session.request("api", "DELETE", path(target)).success()


external = Monitor()
