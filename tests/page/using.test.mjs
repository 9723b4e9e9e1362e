import assert from "node:assert/strict";
import { until } from "./cluster.mjs";
import { scene, shows } from "./scene.mjs";

const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

scene("the keyboard alone will do", {}, async ({ cluster, page, panel }) => {
  const { keyboard } = page;
  const press = async (name) => {
    await until(`Tab to reach ${name}`, () => keyboard.press("Tab").then(async () => (await focused(page)) === name));
    await keyboard.press("Enter");
  };
  const reaches = (name) => until(`the focus on ${name}`, async () => (await focused(page)) === name);
  await cluster.apply("orders", { slices: 3 });
  await page.goto(cluster.urls.c);
  await page.getByLabel("Token").waitFor();
  await keyboard.type(`${cluster.token()}\n`);
  await reaches("Cluster");

  await press("New ingest");
  await reaches("Definition");
  await keyboard.press("Control+Enter");
  await shows(panel("Preview"), '{"n":3,"square":9}');
  await press("Apply");
  await reaches("squares");
  await press("Cluster");
  // Until the new page is drawn, the focus is on the link, which has its heading's name.
  await panel("Ingests").waitFor();
  await reaches("Cluster");

  await keyboard.type("/ord");
  assert.doesNotMatch(await panel("Ingests").innerText(), /squares/);
  await keyboard.press("ArrowDown");
  await keyboard.press("Enter");
  await page.getByRole("heading", { name: "orders" }).waitFor();
  await press("Pause orders");
  await reaches("Resume orders");

  await press("Delete");
  await reaches("Cancel");
  await keyboard.press("Escape");
  await reaches("Delete");

  for (const key of ["/", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"]) await keyboard.press(key);
  await shows(panel("Slice 1"), "the ingest is paused");
  assert.equal(await focused(page), "Slice 1");
});

scene("text is legible in light and in dark", {}, async ({ cluster, page, signIn, button, panel }) => {
  /** The page's luminance, and the least contrast of any text with what is behind it, as WCAG has them. */
  const look = () =>
    page.evaluate(() => {
      const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
      const luminance = (layers) => {
        for (pixel.fillStyle of layers) pixel.fillRect(0, 0, 1, 1);
        const linear = [...pixel.getImageData(0, 0, 1, 1).data].map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
      };
      const behind = (element) =>
        element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
      const hasText = ({ childNodes }) => [...childNodes].some((node) => node instanceof Text);
      const contrasts = [...document.querySelectorAll("#page *")].filter(hasText).map((element) => {
        const [ink, paper] = [luminance([getComputedStyle(element).color]) + 0.05, luminance(behind(element)) + 0.05];
        return Math.max(ink / paper, paper / ink);
      });
      return { isDark: luminance(behind(document.body)) < 0.1, isLegible: Math.min(...contrasts) >= 4.5 };
    });
  await cluster.apply("orders", { slices: 3 });
  await cluster.apply("local", { pinnedTo: "d" });
  await cluster.call("POST", "hosts/b/cordon");
  await signIn();
  await shows(panel("Recent moves"), "orders");
  await cluster.kill("a");
  await shows(panel("Needs attention"), "Left the cluster");

  assert.deepEqual(await look(), { isDark: false, isLegible: true });
  await page.emulateMedia({ colorScheme: "dark" });
  assert.deepEqual(await look(), { isDark: true, isLegible: true });
  await button("Theme").click();
  await page.reload();
  await panel("Hosts").waitFor();
  assert.deepEqual(await look(), { isDark: false, isLegible: true });

  await page.setViewportSize({ width: 400, height: 800 });
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});

scene(
  "a thousand slices, and the operator's place among them",
  { flags: "--capacity 400 --rebalance off" },
  async ({ cluster, page, signIn, button, link, panel }) => {
    const elements = () => page.locator("*").count();
    await cluster.apply("many", { slices: 1000, maxPerSecond: 300 });
    const owners = await cluster.owners("many");
    await signIn();
    await shows(page.getByRole("main"), "1,000 all running");
    assert((await elements()) < 1000);

    await panel("Ingests").getByRole("link", { name: "many" }).click();
    await shows(panel("Slices"), "1–25 of 1,000");
    assert((await elements()) < 2000);
    await panel("Slices").locator(".grid a").nth(777).click();
    await shows(panel("Slice 777"), `Runs on ${owners[777]}`);
    await link("Close").click();
    await page.getByRole("searchbox").fill("999");
    assert.deepEqual(await panel("Slices").locator("td:first-child").allInnerTexts(), ["999"]);
    await page.getByRole("searchbox").fill("");

    await button("Written").click();
    const written = await panel("Slices").locator("td:nth-child(7)").allInnerTexts();
    assert.deepEqual(
      written,
      [...written].sort((a, b) => b.replace(",", "") - a.replace(",", "")),
    );
    await button("Written").click();

    await panel("Slices").getByRole("button", { name: "Next" }).click();
    await link("Slice 40").focus();
    await panel("Slices").locator("td:last-child").nth(12).selectText();
    const place = () => page.evaluate(() => [scrollY, document.activeElement.ariaLabel, String(getSelection())]);
    const [before, figures] = [await place(), await page.locator(".stats").innerText()];
    assert(before.every(Boolean));
    await until("new figures", async () => (await page.locator(".stats").innerText()) !== figures);
    assert.deepEqual(await place(), before);
  },
);

scene("a day of watching keeps ten minutes", {}, async ({ page, signIn }) => {
  await signIn();
  const kept = await page.evaluate(async () => {
    const { Trail } = await import("/page/trail.js");
    const trail = Object.assign(new Trail(), { stepMs: 2000 });
    for (let second = 0; second < 86_400; second++) {
      // The ingest starts over 100 s before the end, and its slice is another each minute.
      const read = 50 * (second % 86_300);
      const slices = [{ index: Math.floor(second / 60), read, lag: 0, error: "away" }];
      trail.add(second * 1000, slices, { read });
    }
    const { points, errors } = trail;
    return { points: points.length, errors: errors.size, rates: [...new Set(points.map(({ rate }) => rate))] };
  });
  assert(kept.points > 290 && kept.points < 310, `${kept.points} points`);
  assert.deepEqual([kept.errors, kept.rates], [1, [50, null]]);
});
