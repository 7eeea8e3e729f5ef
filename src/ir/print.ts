// A trace as a program for people: each of the user's calls, with its line, above the primitives that it became.

import type { DType } from "../base/dtype.js";
import { formatShape, formatSize, Unknown } from "../sizes/index.js";
import { type IndexMap, sourceIndex } from "../sizes/index-map.js";
import { formatAttribute } from "./attributes.js";
import { isToken, type Node, type Origin, type TensorType, type TraceParts } from "./node.js";

const abbreviate = (dtype: DType): string => dtype.replace("float", "f").replace("uint", "u").replace("int", "i");

export const formatType = ({ dtype, shape, elements }: TensorType & Partial<Pick<Node, "elements">>): string =>
  elements ? `(${elements.map(formatType).join(", ")})` : abbreviate(dtype) + formatShape(shape);

export function formatOrigin({ operator, arguments: given, location }: Origin): string {
  return `${operator}${given === undefined ? "" : `(${given})`}${location ? ` at ${location}` : ""}`;
}

const INDEX_NAMES = "ijklmnpqr";

/** `[i, j] -> [j, i + 2]`: from an index of the view to that of its source. */
function formatIndexMap(map: IndexMap): string {
  const index = map.shape.map((_, dim) => new Unknown(INDEX_NAMES[dim] ?? `i${dim}`).size);
  return `${formatShape(index)} -> ${formatShape(sourceIndex(map, index))}`;
}

/** Attributes that a node's type shows already, or that only keep nodes apart. */
const UNSPOKEN = new Set(["dtype", "shape", "device", "tag"]);

function formatAttributes(attributes: object): string {
  if ("offsets" in attributes && "steps" in attributes) return formatIndexMap(attributes as IndexMap);
  const spoken = Object.entries(attributes).filter(([name]) => !UNSPOKEN.has(name));
  return formatAttribute(Object.fromEntries(spoken)).replaceAll("\n", "\n    ");
}

export function formatTrace(title: string, parts: TraceParts, nodes: readonly Node[]): string {
  const names = new Map<Node, string>(parts.inputs.map((node, i) => [node, `in${i}`]));
  const nameOf = (node: Node) => names.get(node) ?? "?";
  const parameters = [
    ...parts.arguments.map(({ name }) => name),
    ...parts.inputs.map((node) => `${nameOf(node)}: ${formatType(node)} on ${node.device}`),
  ];
  const lines = [`// ${title.replaceAll("\n", " ")}`, `program(${parameters.join(", ")}) {`];
  const results = new Set([...parts.outputs, ...parts.writes]);

  let origin: Origin | undefined;
  let values = 0;
  for (const node of nodes) {
    if (names.has(node) || isToken(node)) continue;
    const literal = results.has(node) ? undefined : node.primitive.literal?.(node);
    if (literal !== undefined) {
      names.set(node, literal);
      continue;
    }
    if (node.origin !== origin) lines.push(node.origin ? `  // ${formatOrigin(node.origin)}` : "");
    origin = node.origin;
    const size = node.operands.length > 0 ? node.primitive.size?.(node) : undefined;
    names.set(node, size === undefined ? `v${values++}` : formatSize(size));
    const call = [...node.operands.map(nameOf), formatAttributes(node.attributes ?? {})].filter(Boolean);
    const moved = node.operands.length > 0 && node.operands.every(({ device }) => device !== node.device);
    const type = formatType(node) + (moved ? ` on ${node.device}` : "");
    lines.push(`  ${nameOf(node)}: ${type} = ${node.primitive.name}(${call.join(", ")})`);
  }

  const effects: string[] = [];
  for (let link = parts.effects; link?.operands.length; link = link.operands[0])
    effects.unshift(`${link.primitive.name} ${nameOf(link.operands[1])}`);
  if (effects.length > 0) lines.push(`  in order: ${effects.join(", ")}`);
  for (const [i, value] of parts.writes.entries()) if (value) lines.push(`  in${i} <- ${nameOf(value)}`);
  return [...lines, `  return [${parts.outputs.map(nameOf).join(", ")}]`, "}"].join("\n");
}
