/** Keeps a monitor at `/monitors/<name>` for each Monitor. The API's fields are those of the spec. */

import { ABSENT, type External, type Target, encode } from "@trimtab/sdk";

const path = ({ spec }: Target) => `/monitors/${encode(spec.name as string)}`;

export const external: External = {
  describe: () => ({
    identity: ["spec.name"],
    immutable: ["spec.region"],
    lateInitialized: ["spec.schedule.seconds"],
    comparators: { "spec.expect": "document" },
  }),

  observe(session, target) {
    const response = session.send("api", "GET", path(target));
    return response.status === 404 ? ABSENT : { spec: response.json() };
  },

  create(session, target) {
    session.send("api", "POST", "/monitors", { json: target.spec }).success();
  },

  update(session, target) {
    session.send("api", "PUT", path(target), { json: target.spec }).success();
  },

  delete(session, target) {
    session.send("api", "DELETE", path(target)).success();
  },
};
