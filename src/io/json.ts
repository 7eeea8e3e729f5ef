// JSON as Python writes it, with `Infinity`, `-Infinity` and `NaN` among its numbers.

/** Escapes and quotation marks match one by one, since a pattern for whole strings overflows the stack on long ones. */
const TOKEN = /\\.|"|(-?Infinity|NaN)(?=\s*[,\]}])/g;

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // Such numbers go through the parser as strings, with a prefix that no string of the text has.
    const prefix = `${Math.random()}${Math.random()}:`;
    let isInString = false;
    const quoted = text.replace(TOKEN, (token, number) => {
      if (token === '"') isInString = !isInString;
      return number && !isInString ? `"${prefix}${number}"` : token;
    });
    if (quoted === text) throw error;
    return JSON.parse(quoted, (_, value) =>
      typeof value === "string" && value.startsWith(prefix) ? Number(value.slice(prefix.length)) : value,
    );
  }
}
