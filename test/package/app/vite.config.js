export default {
  ssr: { noExternal: true },
  environments: {
    ssr: {
      build: { rolldownOptions: { output: { entryFileNames: "[name].mjs", chunkFileNames: "[name]-[hash].mjs" } } },
    },
  },
};
