// Prints types: as the source has them where it spells them out, and from the checker where they are computed.

import { SyntaxKind } from "typescript/ast";
import { ElementFlags, SymbolFlags } from "typescript/sync";
import { nameOf } from "./names.js";
import { checker, declarationOf, hasTag, isGlobal, resolved, sentenceOf } from "./program.js";

export const docComment = (sentence) => (sentence ? `/** ${sentence} */\n` : "");

export const block = (lines) => `{\n${lines.join("\n").replace(/^(?=.)/gm, "  ")}\n}`;

export const membersOf = (type) => (type.isUnionType() ? type.getTypes() : [type]);

/** The members of a union's text: it is split where no bracket is open. */
function alternatives(text) {
  let depth = 0;
  const marked = text.replace(/=>|[<([{]|[>)\]}]| \| /g, (token) => {
    depth += Number("<([{".includes(token)) - Number(">)]}".includes(token));
    return token === " | " && depth === 0 ? "\0" : token;
  });
  return marked.split("\0");
}

const place = (text) => ["null", "undefined"].indexOf(text);

/** Each alternative once, and `null` and `undefined` last. */
export const union = (texts) =>
  [...new Set(texts.flatMap(alternatives))].sort((a, b) => place(a) - place(b)).join(" | ") || "never";

export const withoutUndefined = (text) =>
  union(alternatives(text).filter((each) => each !== "undefined" || each === text));

export const arrayOf = (item) => (/[|&]|^readonly |=>/.test(item) ? `(${item})[]` : `${item}[]`);

const angled = (texts) => (texts.length > 0 ? `<${texts.join(", ")}>` : "");

/** The names in a parameter of options, which a hover would not show of a type that has a name itself. */
export function fieldsOf(parameter, type) {
  if (parameter !== "options") return undefined;
  const options = type.getNonNullableType().getApparentType();
  return options.getSymbol()?.name === "__type" ? undefined : options.getProperties().map(({ name }) => name);
}

function childrenOf(node) {
  const children = [];
  node.forEachChild((child) => void children.push(child));
  return children;
}

/** Whether it refers to the type of a value, which users may have no name for. */
export const hasTypeof = (node) => node.kind === SyntaxKind.TypeQuery || childrenOf(node).some(hasTypeof);

const COMPUTED = [
  SyntaxKind.TypeQuery,
  SyntaxKind.TypeReference,
  SyntaxKind.IndexedAccessType,
  SyntaxKind.TypeOperator,
];

/** A class with the tag `@hidden` is for the library's own calls, and is left out of the unions that have it. */
function isHidden(type) {
  return type.isClassOrInterface() && !isGlobal(type.getSymbol()) && hasTag(type.getSymbol(), "hidden");
}

/** Prints the types that stand in one namespace. */
export class TypePrinter {
  #texts = new Map();

  constructor(namespace) {
    this.namespace = namespace;
  }

  name(symbol) {
    return nameOf(symbol, this.namespace);
  }

  /** The source text of `node` from `start` on, with each type under its public name. */
  copy(node, start = node.getStart()) {
    const { text } = node.getSourceFile();
    if (COMPUTED.includes(node.kind) && hasTypeof(node)) return this.structure(checker.getTypeFromTypeNode(node));
    if (node.kind === SyntaxKind.UnionType)
      return union(
        node.types.filter((each) => !isHidden(checker.getTypeFromTypeNode(each))).map((each) => this.copy(each)),
      );
    const reference =
      node.typeName ?? node.qualifier ?? (node.kind === SyntaxKind.ExpressionWithTypeArguments && node.expression);
    const symbol = reference && resolved(checker.getSymbolAtLocation(reference));
    if (symbol && !(symbol.flags & SymbolFlags.TypeParameter))
      return this.name(symbol) + angled(node.typeArguments?.map((argument) => this.copy(argument)) ?? []);
    let [copied, from] = ["", start];
    for (const child of childrenOf(node).filter(({ end }) => end > start)) {
      copied += text.slice(from, child.getStart()) + this.copy(child);
      from = child.end;
    }
    return copied + text.slice(from, node.end);
  }

  /** The type parameters that a declaration has, in their brackets. */
  typeParameters({ typeParameters = [] }) {
    return angled(typeParameters.map((parameter) => this.copy(parameter)));
  }

  /** A type, by its name if it has one. */
  print(type) {
    if (!this.#texts.has(type)) {
      const alias = type.getAliasSymbol();
      // Those that map a list of parameters to an object would show the library's insides.
      const isNamed = alias && (isGlobal(alias) || !type.isMappedType());
      const text = isNamed ? this.name(alias) + this.#arguments(type.getAliasTypeArguments()) : this.structure(type);
      this.#texts.set(type, text);
    }
    return this.#texts.get(type);
  }

  /** The same for what is optional, and so need not say that it may be `undefined`. */
  optional(type) {
    return withoutUndefined(this.print(type));
  }

  #arguments(types) {
    // These are the defaults of typed arrays and of iterators, which have no such arguments before TypeScript 5.7.
    return angled(types.map((type) => this.print(type)).filter((text) => !["ArrayBufferLike", "any"].includes(text)));
  }

  /** A type, without the alias that it may have. */
  structure(type) {
    if (type.isUnionType()) return this.#union(type);
    if (type.isIntersectionType())
      return type
        .getTypes()
        .map((part) => (part.isUnionType() ? `(${this.print(part)})` : this.print(part)))
        .join(" & ");
    if (!type.isObjectType()) return checker.typeToString(type);
    if (type.isTupleType()) {
      const elements = this.elementsOf(type).map(({ name, type, isOptional, isRest }) => {
        const [mark, text] = [isOptional ? "?" : "", isRest ? arrayOf(type) : type];
        return (isRest ? "..." : "") + (name ? `${name}${mark}: ${text}` : text + mark);
      });
      return `${type.getTarget().readonly ? "readonly " : ""}[${elements.join(", ")}]`;
    }
    const symbol = type.getSymbol();
    if (!(symbol?.flags & (SymbolFlags.Class | SymbolFlags.Interface))) return this.object(type);
    if (!type.isTypeReference()) return this.name(symbol);
    const given = checker.getTypeArguments(type).slice(0, type.getTarget().getTypeParameters().length);
    if (!checker.isArrayType(type)) return this.name(symbol) + this.#arguments(given);
    return (symbol.name === "ReadonlyArray" ? "readonly " : "") + arrayOf(this.print(given[0]));
  }

  #union(type) {
    const origin = type.getOrigin();
    const members = (origin?.isUnionType() ? origin : type).getTypes().filter((member) => !isHidden(member));
    const texts = members
      .map((member) => this.print(member))
      .map((text) => (text.startsWith("(") && text.includes("=>") ? `(${text})` : text));
    const isBoolean = (text) => texts.includes("true") && texts.includes("false") && /^(true|false)$/.test(text);
    return union(texts.map((text) => (isBoolean(text) ? "boolean" : text)));
  }

  object(type) {
    const [call] = type.getCallSignatures();
    if (call) {
      const parameters = call.getParameters().map((parameter) => {
        const { dotDotDotToken, questionToken } = declarationOf(parameter);
        const type = this.print(checker.getTypeOfSymbol(parameter));
        return `${dotDotDotToken ? "..." : ""}${parameter.name}${questionToken ? "?" : ""}: ${type}`;
      });
      return `(${parameters.join(", ")}) => ${this.print(call.getReturnType())}`;
    }
    const properties = type
      .getProperties()
      .map((property) => docComment(sentenceOf(property)) + this.property(property));
    return `{ ${[...this.indexSignatures(type), ...properties].join("; ")} }`;
  }

  indexSignatures(type) {
    return type
      .getIndexInfos()
      .map(
        ({ isReadonly, keyType, valueType }) =>
          `${isReadonly ? "readonly " : ""}[key: ${this.print(keyType)}]: ${this.print(valueType)}`,
      );
  }

  property(symbol) {
    const type = checker.getTypeOfSymbol(symbol);
    const rest = symbol.flags & SymbolFlags.Optional ? `?: ${this.optional(type)}` : `: ${this.print(type)}`;
    return (checker.isReadonlySymbol(symbol) ? "readonly " : "") + symbol.name + rest;
  }

  /** A tuple's elements, as parameters. The type of a rest element is that of each item. */
  elementsOf(tuple) {
    const { elementFlags, labeledElementDeclarations: labels } = tuple.getTarget();
    const types = checker.getTypeArguments(tuple);
    return elementFlags.map((flags, i) => {
      const [isOptional, isRest] = [Boolean(flags & ElementFlags.Optional), Boolean(flags & ElementFlags.Rest)];
      const type = isOptional ? this.optional(types[i]) : this.print(types[i]);
      const name = labels?.[i]?.resolve().name.text;
      return { name, type, isOptional, isRest, fields: fieldsOf(name, types[i]) };
    });
  }
}
