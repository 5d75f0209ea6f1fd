// Checks the values that internal/testkit/wirelog recorded against published TypeScript types.
//
//   node wire-types.mjs FOLDER LOG     FOLDER holds node_modules
//
// Each field must exist in the type and hold a value of its kind. A field may be
// left out, since the fakes send only what a test needs.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [folder, log] = process.argv.slice(2);
const require = createRequire(join(folder, "index.js"));
const ts = require("typescript");
const entries = [...new Set(readFileSync(log, "utf8").split("\n"))].filter(Boolean).map((line) => JSON.parse(line));
const typeNames = [...new Set(entries.map((entry) => entry.type))];

const source = join(folder, "wire-types.ts");
writeFileSync(
  source,
  `import type * as tg from "@grammyjs/types";
import type * as slack from "@slack/web-api";
import type * as discord from "discord-api-types/v10";
type TelegramRequest<M extends keyof tg.ApiMethods<string>> = Parameters<tg.ApiMethods<string>[M]>[0];
type TelegramAnswer<M extends keyof tg.ApiMethods<string>> = tg.ApiSuccess<ReturnType<tg.ApiMethods<string>[M]>>;
${typeNames.map((name, i) => `export type Checked${i} = ${name};`).join("\n")}
`,
);
const program = ts.createProgram([source], {
  strict: true,
  skipLibCheck: true,
  types: [],
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
});
const checker = program.getTypeChecker();
const file = program.getSourceFile(source);
const problems = new Set(program.getSemanticDiagnostics(file).map((d) => ts.flattenDiagnosticMessageText(d.messageText, " ")));
const aliases = file.statements.filter((s) => ts.isTypeAliasDeclaration(s) && s.name.text.startsWith("Checked"));
const types = new Map(typeNames.map((name, i) => [name, checker.getTypeAtLocation(aliases[i].name)]));

const membersOf = (type) => (type.isUnion() ? type.types : [type]);
const is = (type, flags) => (type.flags & flags) !== 0;
const fewest = (lists) => lists.reduce((best, list) => (list.length < best.length ? list : best));

// faults returns what is wrong with a value, by the member of the type that fits it best.
function faults(value, type, path, form = false) {
  return fewest(membersOf(type).map((member) => faultsAs(value, member, path, form)));
}

function faultsAs(value, type, path, form) {
  const F = ts.TypeFlags;
  // A member of the wrong kind must lose to an object with a few wrong fields.
  const unless = (fits) => (fits ? [] : Array(10).fill(`${path} can't be ${JSON.stringify(value).slice(0, 60)}`));
  if (is(type, F.Any | F.Unknown)) return [];
  if (value === null) return unless(is(type, F.Null | F.Undefined | F.Never));
  if (type.isLiteral()) return unless(type.value === value);
  if (typeof value === "string") return unless(is(type, F.StringLike));
  if (typeof value === "number") return unless(is(type, F.NumberLike));
  if (typeof value === "boolean") return unless(is(type, F.BooleanLike));
  if (Array.isArray(value)) {
    const item = checker.isArrayLikeType(type) && type.getNumberIndexType();
    return item ? value.flatMap((v) => faults(v, item, `${path}[]`)) : unless(false);
  }
  if (!is(type, F.Object | F.Intersection) || checker.isArrayLikeType(type)) return unless(false);
  if (type.getProperties().length === 0 && !type.getStringIndexType()) return []; // an object of the app's own
  return Object.entries(value).flatMap(([name, v]) => {
    const property = type.getProperty(name);
    const fieldType = property ? checker.getTypeOfSymbol(property) : type.getStringIndexType();
    if (!fieldType) return [`${path}.${name} does not exist`];
    return fewest(readings(v, form).map((reading) => faults(reading, fieldType, `${path}.${name}`)));
  });
}

// A form's field is a string, or the JSON in it.
function readings(value, form) {
  try {
    return form ? [JSON.parse(value), value] : [value];
  } catch {
    return [value];
  }
}

for (const { type: name, value, form, every } of entries) {
  const type = types.get(name);
  if (every) {
    for (const member of membersOf(type)) {
      if (member.isLiteral() && !value.includes(member.value)) problems.add(`${name}: no test states a result for ${member.value}`);
    }
  } else if (!form || Object.keys(value).length > 0) {
    for (const fault of faults(value, type, name, form)) problems.add(fault);
  }
}

for (const problem of [...problems].sort()) console.error(problem);
console.log(`${entries.length} values of ${typeNames.length} types, ${problems.size} problems`);
process.exit(problems.size > 0 || entries.length === 0 ? 1 : 0);
