import assert from "node:assert/strict";
import { test } from "node:test";

import { stretches, withPlaces } from "../../../plugin-sdk/build/typescript/places.mjs";
import { placeOf } from "../../../plugin-sdk/typescript/place.ts";

// The first line is a package's. The second has lines 5 and 6 of the author's, and the third is from nowhere.
const places = JSON.stringify(stretches("sdk();\na(); b();\nend();", "AAAA;ACIA,KACA;", ["", "plugin.ts"]));

class Own extends Error {}

test("an exception's place is the innermost frame of the author's", () => {
  const cases: [frames: string[], wanted: string | undefined][] = [
    [["f@entry.js:2:1"], "plugin.ts:5"],
    [["f@entry.js:2:6", "g@entry.js:2:1"], "plugin.ts:6"],
    [["get@/tmp/initializer.js:2:1", "sdk@entry.js:1:1", "async*f@entry.js:2:7"], "plugin.ts:6"],
    [["Own@entry.js:2:1", "@entry.js:2:6"], "plugin.ts:6"],
    [["bind@entry.js:3:1"], undefined],
  ];
  for (const [frames, wanted] of cases) {
    assert.equal(placeOf(Object.assign(new Own(), { stack: frames.join("\n") }), places), wanted);
  }
  assert.equal(placeOf("a text", places), undefined);
});

test("an exception at build time gets the same places", () => {
  assert.equal(withPlaces("f@entry.js:2:6\n@entry.js:3:1", places), "f@plugin.ts:6\n@entry.js:3:1");
});
