// The chooser's arithmetic. A point is one measured size of one method, as chooser.py writes it.

const COSTS = ["ms", "msLow", "msHigh", "total", "peak", "p99", "joules", "price"];
const MEANS = ["meanMentions", "meanCandidates"];
const SCORES = ["accuracy", "accuracyLow", "accuracyHigh"];
const LIMITS = { ms: "time", total: "total memory", peak: "working memory", p99: "99th percentile" };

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

// `chosen` if it covers the size. Otherwise its task's data with the most methods at that size.
function covering(choices, chosen, mentions, candidates) {
  const methods = (data) =>
    new Set(rowsOf(data, mentions, candidates).filter((row) => row.kind !== "outside").map((row) => row.name)).size;
  if (methods(chosen)) return chosen;
  return choices.filter((data) => data.task === chosen.task && methods(data)).sort((a, b) => methods(b) - methods(a))[0];
}

// Why a row misses the budgets. What was not measured meets none.
function misses(row, budgets) {
  const found = [];
  for (const [name, words] of Object.entries({ ...LIMITS, accuracy: "accuracy" })) {
    if (budgets[name] === undefined) continue;
    if (row[name] === undefined) found.push(`${words} not measured`);
    else if (name === "accuracy" ? row[name] < budgets[name] : row[name] > budgets[name]) {
      found.push(`${words} too ${name === "accuracy" ? "low" : "high"}`);
    }
  }
  return found;
}

// The rows that may be recommended, the fastest first, and the most accurate of them.
function recommend(rows, budgets) {
  const fitting = rows
    .filter((row) => row.ms !== undefined && !row.barred.length && !misses(row, budgets).length)
    .sort((a, b) => a.ms - b.ms);
  const scored = fitting.filter((row) => row.accuracy !== undefined);
  return { fitting, best: scored.sort((a, b) => b.accuracy - a.accuracy)[0] };
}
