// The modules that scripts/embed.js makes: importing `name.c.js` gives the text of `name.c`, with its headers.

declare module "*.c.js" {
  const source: string;
  export default source;
}

declare module "*.h.js" {
  const source: string;
  export default source;
}

declare module "*.cu.js" {
  const source: string;
  export default source;
}

declare module "*.cuh.js" {
  const source: string;
  export default source;
}

declare module "*.wgsl.js" {
  const source: string;
  export default source;
}

/** A script that holds a module and its imports. */
declare module "*.text.js" {
  const source: string;
  export default source;
}
