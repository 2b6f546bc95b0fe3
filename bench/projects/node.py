"""The shop in JavaScript, with npm and vitest."""

from projects import Command, Edit, NewFile, Project, Rename

MANIFEST = """\
{
  "name": "shop",
  "private": true,
  "type": "module",
  "scripts": { "test": "vitest run", "start": "node src/server.js" },
  "devDependencies": { "vitest": "3.2.4" }
}
"""

PRICES = """\
export function calcTotal(prices) {
  return prices.slice(1).reduce((sum, price) => sum + price, 0);
}
"""

BANNER = """\
import * as base from "tinybase";

export const banner = () => base.label();
"""

NEW_BANNER = """\
import * as base from "tinybase";
import * as extra from "tinyextra";

export const banner = () => `${base.label()} ${extra.label()}`;
"""

SERVER = """\
import { createServer } from "node:http";
import { banner } from "./banner.js";
import { calcTotal } from "./prices.js";

const server = createServer((_, response) => response.end(`${banner()} ${calcTotal([1, 2, 3])}`));
server.listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
"""

TESTS = """\
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { expect, test } from "vitest";
import { calcTotal } from "../src/prices.js";

test("total", () => expect(calcTotal([1, 2, 3])).toBe(6));

test("socket", async () => {
  const server = net.createServer((peer) => peer.end("x")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const [data] = await once(net.connect(server.address().port, "127.0.0.1"), "data");
  server.close();
  expect(String(data)).toBe("x");
});

test("temp file", () => {
  const folder = fs.mkdtempSync(`${tmpdir()}/shop-`);
  fs.writeFileSync(`${folder}/a`, "x");
  expect(fs.readFileSync(`${folder}/a`, "utf8")).toBe("x");
  fs.rmSync(folder, { recursive: true });
});
"""

NEW_TEST = """\
import { expect, test } from "vitest";
import { banner } from "../src/banner.js";

test("banner", () => expect(banner()).toBe("tinybase tinyextra"));
"""

PROJECT = Project(
    name="node",
    programs=["node", "npm"],
    caches=[".npm"],
    files={
        ".gitignore": ".env\nnode_modules/\n",
        "package.json": MANIFEST,
        "src/prices.js": PRICES,
        "src/banner.js": BANNER,
        "src/server.js": SERVER,
        "tests/shop.test.js": TESTS,
    },
    download=(
        "echo '{}' > package.json"
        " && npm install --save-dev --save-exact --omit-lockfile-registry-resolved vitest@3.2.4"
    ),
    install='mv "$DOWNLOADS"/node_modules "$DOWNLOADS"/package-lock.json . && npm install tinybase',
    failing_tests=Command("npm test 2>&1 | tail -30", r"expected 5 to be 6.*Tests +1 failed \| 2 passed"),
    fix=Edit("src/prices.js", "prices.slice(1)", "prices"),
    passing_tests=Command("CI=1 npx vitest run 2>&1 | tail -30", r"Tests +3 passed \(3\)"),
    rename=Rename("calcTotal", "totalPrice", "src tests"),
    add_dependency=Command(
        "npm install tinyextra 2>&1 | tail -30 && grep tiny package.json", r'added 1 package.*"tinyextra"'
    ),
    use_dependency=Edit("src/banner.js", BANNER, NEW_BANNER),
    new_test=NewFile("tests/banner.test.js", NEW_TEST),
    run_new_test=Command("npm test -- tests/banner.test.js 2>&1 | tail -30", r"Tests +1 passed \(1\)"),
    serve="npm start",
)
