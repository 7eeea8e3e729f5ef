// Python's spelling of a name, and JavaScript's.

/** Underscores at either end stay, as in `index_fill_`. */
export const camelCase = (name: string): string =>
  name.replace(/(?<=[a-z\d])_([a-z\d])/gi, (_, next: string) => next.toUpperCase());

export const snakeCase = (name: string): string => name.replace(/[A-Z]/g, "_$&").toLowerCase();

/** `norm` for `linalg.norm`. */
export const withoutNamespace = (name: string): string => name.slice(name.lastIndexOf(".") + 1);
