export default { turbopack: { root: process.env.TOOLS }, experimental: { cpus: 1 } };
