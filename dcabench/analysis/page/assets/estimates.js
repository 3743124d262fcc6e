// The chooser's arithmetic. A point is one measured size of one method, as chooser.py writes it.

const COSTS = ["ms", "msLow", "msHigh", "total", "peak", "p99", "joules", "price"];
const MEANS = ["meanMentions", "meanCandidates"];
const SCORES = ["accuracy", "accuracyLow", "accuracyHigh"];
const LIMITS = { ms: "time", total: "total memory", peak: "working memory", p99: "99th percentile", accuracy: "accuracy" };

// Each pair of measured sizes around `wanted`, with weights that are linear in the logarithm.
function brackets(sizes, wanted) {
  const found = sizes.includes(wanted) ? [[[wanted, 1]]] : [];
  for (const low of sizes.filter((size) => size < wanted)) {
    for (const high of sizes.filter((size) => size > wanted)) {
      const share = Math.log(wanted / low) / Math.log(high / low);
      found.push([[low, 1 - share], [high, share]]);
    }
  }
  return found;
}

// The nearest one, two or four points that enclose a size, with weights. None outside them all.
function enclosing(points, mentions, candidates) {
  const bySize = new Map(points.map((point) => [`${point.mentions} ${point.candidates}`, point]));
  const sizes = (axis) => [...new Set(points.map((point) => point[axis]))];
  const reach = (bracket) => Math.log(bracket.at(-1)[0] / bracket[0][0]);
  let nearest = [], least = Infinity;
  for (const down of brackets(sizes("mentions"), mentions)) {
    for (const across of brackets(sizes("candidates"), candidates)) {
      const corners = down.flatMap(([m, a]) =>
        across.map(([c, b]) => ({ point: bySize.get(`${m} ${c}`), weight: a * b })));
      if (reach(down) + reach(across) < least && corners.every((corner) => corner.point)) {
        [nearest, least] = [corners, reach(down) + reach(across)];
      }
    }
  }
  return nearest;
}

// A geometric blend follows a power law exactly. A value that any corner lacks stays unknown.
function blend(corners, name, geometric) {
  const values = corners.map((corner) => corner.point[name]);
  if (values.includes(undefined)) return undefined;
  if (values.length === 1) return values[0];
  const sum = (read) => corners.reduce((total, c, i) => total + c.weight * read(values[i]), 0);
  return geometric && values.every((value) => value > 0) ? Math.exp(sum(Math.log)) : sum(Number);
}

// `kind` is "measured", "interpolated", "failed" or "outside". Only the first two have values.
function estimate(points, mentions, candidates) {
  const corners = enclosing(points, mentions, candidates);
  const from = corners.map((corner) => corner.point);
  const all = (name) => [...new Set(from.flatMap((point) => point[name] ?? []))];
  const found = { from, warnings: all("warnings"), barred: all("barred"), ties: all("ties"), asAccurate: all("asAccurate") };
  if (!from.length) return { ...found, kind: "outside" };
  if (from.some((point) => point.failure)) return { ...found, kind: "failed" };
  for (const name of [...COSTS, ...MEANS]) found[name] = blend(corners, name, true);
  for (const name of SCORES) found[name] = blend(corners, name, false);
  return { ...found, kind: from.length === 1 ? "measured" : "interpolated" };
}

function rowsOf(data, mentions, candidates) {
  return data.methods.map(({ name, backend, points }, place) => ({ name, backend, place, ...estimate(points, mentions, candidates) }));
}

// `chosen` if it covers the size. Otherwise, of the data that time the same work, the one with the most methods there.
function covering(choices, chosen, mentions, candidates) {
  const methods = (data) =>
    new Set(rowsOf(data, mentions, candidates).filter((row) => row.kind !== "outside").map((row) => row.name)).size;
  if (methods(chosen)) return chosen;
  return choices.filter((data) => data.task === chosen.task && data.input === chosen.input && methods(data)).sort((a, b) => methods(b) - methods(a))[0];
}

// `fits` is "yes", "no", "not known" or "not ranked". What was not measured is never a "no".
function standing(row, budgets) {
  if (row.kind === "failed" && row.from.length === 1) return { fits: "no", why: ["failed"] };
  if (row.ms === undefined) return { fits: "not known", why: [] };
  if (row.barred.length) return { fits: "not ranked", why: row.barred };
  const given = Object.keys(budgets), least = (name) => name === "accuracy";
  const missed = given.filter((name) => (least(name) ? row[name] < budgets[name] : row[name] > budgets[name]));
  if (missed.length) return { fits: "no", why: missed.map((name) => `${LIMITS[name]} too ${least(name) ? "low" : "high"}`) };
  const lacking = given.filter((name) => row[name] === undefined);
  return { fits: lacking.length ? "not known" : "yes", why: lacking.map((name) => `${LIMITS[name]} not measured`) };
}

const unscored = (rows) => rows.filter((row) => row.ms !== undefined && row.accuracy === undefined);

// One method that has an accuracy among others that have none is the winner of no contest.
function comparesAccuracy(rows) {
  const scored = new Set(rows.filter((row) => row.accuracy !== undefined).map((row) => row.name));
  return scored.size > (unscored(rows).length ? 1 : 0);
}

// The row with the least of a value, or with `sign` -1 the most. Of equals, the first.
function leader(rows, name, sign = 1) {
  return rows.filter((row) => row[name] !== undefined).sort((a, b) => sign * (a[name] - b[name]))[0];
}

// By total memory. Totals within `slack` of each other are noise, so working memory decides there.
function smallest(rows, slack) {
  const least = leader(rows, "total");
  return leader(rows.filter((row) => !least || row.total <= least.total + slack), "peak") ?? least;
}
