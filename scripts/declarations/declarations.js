// The public API as data, which both the declarations and the reference are written from.

import { SyntaxKind } from "typescript/ast";
import { SymbolFlags } from "typescript/sync";
import { identifier, isExported, isHome } from "./names.js";
import { overloadsOf, overloadText } from "./overloads.js";
import { checker, close, declarationOf, entries, namespacesIn, sentenceOf, sourceOf } from "./program.js";
import { block, docComment, hasTypeof, TypePrinter } from "./types.js";

/**
 * @typedef {object} Declaration
 * @property {string} name
 * @property {"function" | "class" | "value" | "type"} kind
 * @property {string} sentence
 * @property {string} text What declares it.
 * @property {import("./overloads.js").Overload[]} [calls] The main ways to call or construct it.
 * @property {Declaration[]} [members]
 * @property {boolean} [isType] Whether the name is exported as a type alone.
 */

const has = (node, kind) => node?.modifiers?.some((modifier) => modifier.kind === kind);

/** The checker's own look-up finds no property that is keyed by a symbol. */
const propertyOf = (type, name) => type?.getProperties().find((property) => property.name === name);

const functional = entries.flatMap(namespacesIn).find(({ path }) => path.at(-1) === "functional");

/** A layer whose sentence starts by naming the function that it applies goes on with that function's sentence. */
function withFunction(sentence) {
  const name = /^`functional\.(\w+)`/.exec(sentence)?.[1];
  const applied = functional.exports.find((each) => each.name === name);
  return applied
    ? `${sentence.replace(/\.$/, ":")} ${sentenceOf(applied.symbol).replace(/^[A-Z](?![A-Z])/, (first) => first.toLowerCase())}`
    : sentence;
}

const listed = (lead, items) => (items.length > 0 ? ` ${lead} ${items.map((item) => `\`${item}\``).join(", ")}.` : "");

/** Each overload repeats the sentence, since an editor shows the comment of the one that a call fits. */
function callable(head, name, sentence, { main, all }) {
  const text = all.map((overload) => {
    const parameters = main.filter(({ result }) => result === overload.result).flatMap((form) => form.parameters);
    const defaults = new Set(
      parameters.filter(({ fallback }) => fallback).map((each) => `${each.name} = ${each.fallback}`),
    );
    const notes = listed("By default", [...defaults]) + listed("Options:", overload.parameters.at(-1)?.fields ?? []);
    return `${docComment(sentence + notes)}${head}${overloadText(overload)};`;
  });
  return { name, kind: "function", sentence, calls: main, text: text.join("\n") };
}

/** The nearest class that users can name among those that `type` extends. The members of the others become its own. */
function baseOf(type) {
  const parts = (base) => (base.isIntersectionType() ? base.getTypes().flatMap(parts) : [base]);
  const classes = (type.getBaseTypes() ?? [])
    .flatMap(parts)
    .filter((base) => base.getSymbol()?.flags & SymbolFlags.Class);
  return classes.map((base) => (isExported(base.getSymbol()) ? base : baseOf(base.getTarget()))).find(Boolean);
}

/** A method of `Tensor` comes from an operator, whose sentence calls the tensor `input`. */
function methodSentence(method, tensor) {
  const storing = !method.declarations.length && tensor.getProperty(method.name.slice(0, -1));
  if (storing)
    return `As \`${storing.name}\`, but writes the result into this tensor: ${methodSentence(storing, tensor)}`;
  return sentenceOf(method).replace(/`[^`]*`/g, (code) => code.replace(/\binput\b/g, "this"));
}

function memberSentence(symbol, owner, inherited) {
  const own = owner.getSymbol().name === "Tensor" ? methodSentence(symbol, owner) : sentenceOf(symbol);
  // What a module does is what its `forward` does.
  const source = symbol.name === "forward" ? owner.getSymbol() : inherited;
  return own || (source ? withFunction(sentenceOf(source)) : "");
}

function methodOverloads(symbol, inherited, printer) {
  // A layer's type is an intersection with `Module`, whose `forward` takes anything.
  const isOwn = ({ declaration }) => !inherited?.declarations.some((each) => each.resolve() === declaration?.resolve());
  const overloads = overloadsOf(checker.getTypeOfSymbol(symbol).getCallSignatures().filter(isOwn), printer);
  // A method that is mapped from a function has lost the name of its rest parameter.
  const rest = overloads.main[0]?.parameters.find(({ isRest }) => isRest);
  if (rest && sourceOf(symbol) !== symbol)
    rest.name = checker.getTypeOfSymbol(sourceOf(symbol)).getCallSignatures()[0].getParameters().at(-1).name;
  return overloads;
}

function memberOf(symbol, owner, { base, isStatic }, printer) {
  const [node, inherited] = [declarationOf(symbol), propertyOf(base, symbol.name)];
  const name = symbol.name.startsWith("__@") ? node.name.getText() : symbol.name;
  const sentence = memberSentence(symbol, owner, inherited);
  const isDeclaredHere = node?.parent === declarationOf(owner.getSymbol());
  const modifiers = isStatic ? "static " : isDeclaredHere && has(node, SyntaxKind.AbstractKeyword) ? "abstract " : "";
  if (!(symbol.flags & SymbolFlags.Optional) && checker.getTypeOfSymbol(symbol).getCallSignatures().length > 0)
    return { ...callable(modifiers + name, name, sentence, methodOverloads(symbol, inherited, printer)), isStatic };

  const text =
    symbol.flags & SymbolFlags.Accessor && isDeclaredHere
      ? symbol.declarations.map((accessor) => printer.copy(accessor.resolve())).join("\n")
      : `${modifiers}${printer.property(symbol)};`;
  // A field without a declaration is mapped from the parameters of a layer.
  const comment = node ? sentence : `The \`${name}\` that it was constructed with.`;
  return { name, kind: "value", sentence, isStatic, text: docComment(comment) + text };
}

function membersOf(type, options, printer) {
  const isShown = (symbol) => {
    const inherited = propertyOf(options.base, symbol.name)?.declarations.map((each) => each.resolve());
    if (inherited && symbol.declarations.every((each) => inherited.includes(each.resolve()))) return false;
    const isClosed = [SyntaxKind.PrivateKeyword, SyntaxKind.ProtectedKeyword].some((kind) =>
      has(declarationOf(symbol), kind),
    );
    return !isClosed && symbol.name !== "prototype" && !symbol.name.includes("#");
  };
  return type
    .getProperties()
    .filter(isShown)
    .map((symbol) => memberOf(symbol, type, options, printer));
}

/** The lines and the members of a class's instances. */
function instanceOf(symbol, printer) {
  const type = checker.getDeclaredTypeOfSymbol(symbol);
  const base = baseOf(type);
  const members = membersOf(type, { base }, printer);
  const lines = [
    ...printer.indexSignatures(type).map((signature) => `${signature};`),
    ...members.map(({ text }) => text),
  ];
  return { base, members, lines, generics: printer.typeParameters(declarationOf(symbol)) };
}

/** A class that users get instances of, and not the class itself. */
function interfaceOf({ name, symbol }, printer) {
  const { base, members, lines, generics } = instanceOf(symbol, printer);
  const text = `interface ${name}${generics} extends ${base ? printer.print(base) : "Nominal"} ${block(lines)}`;
  return { kind: "class", members, text: text.replace(/^ {2}abstract /gm, "  ") };
}

function classOf({ name, symbol }, sentence, printer) {
  const { base, members, lines, generics } = instanceOf(symbol, printer);
  const type = checker.getTypeOfSymbol(symbol);
  const statics = membersOf(type, { base: base && checker.getTypeOfSymbol(base.getSymbol()), isStatic: true }, printer);
  // A constructor without a declaration was marked as internal.
  const signatures = type
    .getConstructSignatures()
    .filter(({ declaration }) => declaration && !has(declaration.resolve(), SyntaxKind.PrivateKeyword));
  const { calls, text: constructors } =
    signatures.length > 0
      ? callable("constructor", name, sentence, overloadsOf(signatures, printer))
      : { text: "protected constructor();" };
  const head = `${has(declarationOf(symbol), SyntaxKind.AbstractKeyword) ? "abstract " : ""}class ${name}${generics}`;
  const body = block([constructors, ...statics.map(({ text }) => text), ...lines]);
  return {
    kind: "class",
    calls,
    members: [...statics, ...members],
    text: `${head} extends ${base ? printer.print(base) : "Nominal"} ${body}`,
  };
}

function typeOf({ name, symbol }, printer) {
  const [node, type] = [declarationOf(symbol), checker.getDeclaredTypeOfSymbol(symbol)];
  const isAlias = node.kind === SyntaxKind.TypeAliasDeclaration;
  const fields = isAlias
    ? []
    : node.members.filter((member) => member.name).map((member) => checker.getSymbolOfNode(member));
  const members = [...new Set(fields)].map((field) => ({
    name: field.name,
    kind: "value",
    sentence: sentenceOf(field),
  }));
  const text = node.heritageClauses?.some(hasTypeof)
    ? `type ${name} = ${printer.object(type)};`
    : `${isAlias ? "type" : "interface"} ${name}${printer.copy(node, node.name.end)}`;
  return { kind: "type", members, text };
}

/** A constant. One that is an object of functions has them as members. */
function constantOf(type, name, printer) {
  const members = type.isObjectType() && !type.isClassOrInterface() ? membersOf(type, {}, printer) : [];
  const text = members.length > 0 ? block(members.map(({ text }) => text)) : printer.print(type);
  return { kind: "value", members, text: `const ${name}: ${text};` };
}

/** What declares one export of a namespace. */
function declare(exported, namespace, printer) {
  const { name, symbol, isValue } = exported;
  const [sentence, local] = [withFunction(sentenceOf(symbol)), identifier(name)];
  const head = (local === name ? "export " : "") + (namespace.path.length > 0 ? "" : "declare ");
  const headed = ({ text, ...rest }) => ({ ...rest, text: docComment(sentence) + head + text });
  function declaration() {
    if (!(symbol.flags & SymbolFlags.Type)) {
      const type = checker.getTypeOfSymbol(symbol);
      const signatures = type.getCallSignatures();
      if (signatures.length === 0) return headed(constantOf(type, local, printer));
      return callable(`${head}function ${local}`, name, sentence, overloadsOf(signatures, printer));
    }
    if (!isHome(namespace, exported)) return { kind: "type", text: `export import ${name} = ${printer.name(symbol)};` };
    if (!(symbol.flags & SymbolFlags.Class)) return headed(typeOf(exported, printer));
    return headed(isValue ? classOf(exported, sentence, printer) : interfaceOf(exported, printer));
  }
  const { text, ...rest } = declaration();
  const renaming = local === name ? "" : `\nexport { ${local} as ${name} };`;
  return { ...rest, name, sentence, isType: !isValue, text: text + renaming };
}

for (const namespace of entries.flatMap(namespacesIn)) {
  const printer = new TypePrinter(namespace);
  namespace.declarations = [];
  // The list grows as types are mentioned.
  for (const exported of namespace.exports) namespace.declarations.push(declare(exported, namespace, printer));
}
close();

/** The namespace of each entry point, with its `declarations` and its `inner` namespaces. */
export { entries };
