// The tests that each runner is given.

module.exports = ({ test, expect }, torch, models) => {
  test("a loop on large tensors reuses their memory", () => {
    const step = torch.jit((x) => x.add(1));
    let x = torch.zeros([512, 512]);
    for (let i = 0; i < 600; i++) x = step(x);
    expect(x.mean().item()).toBe(600);
    expect(torch.describeBackend()).toMatch(/^C \(/);
    expect(torch.metrics().peakBytes).toBeLessThan(100e6);
  });

  test("a model continues a text", async () => {
    const model = await models.AutoModelForCausalLM.fromPretrained(process.env.MODEL);
    const tokenizer = await models.Tokenizer.fromPretrained(process.env.MODEL);
    const prompt = torch.tensor([tokenizer.encode("To be, or not")], { dtype: "int64" });
    expect(tokenizer.decode(model.generate(prompt, { maxNewTokens: 3 }).data())).toBe("To be, or nothing but");
  });

  test("a zip archive is read, from a path and from bytes", async () => {
    const bytes = require("node:fs").readFileSync(process.env.ARCHIVE);
    const arrays = await torch.loadNpz(process.env.ARCHIVE);
    expect(Object.keys(arrays).length).toBeGreaterThan(0);
    for (const given of [bytes, bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length)])
      expect(await torch.loadNpz(given)).toEqual(arrays);
  });

  test("tensors are equal if their types and elements are", () => {
    const makers = [
      () => torch.tensor(1),
      () => torch.tensor(2),
      () => torch.tensor(Number.NaN),
      () => torch.tensor([1]),
      () => torch.tensor([1], { dtype: "int32" }),
      () => torch.zeros([0, 2]),
      () => torch.zeros([0, 3]),
      () => torch.zeros([512, 512]),
      () => torch.cat([torch.zeros([511, 512]), torch.ones([1, 512])]),
    ];
    for (const a of makers)
      for (const b of makers)
        for (const matcher of ["toEqual", "toStrictEqual"]) {
          const expectation = expect({ x: [a()] });
          (a === b ? expectation : expectation.not)[matcher]({ x: [b()] });
        }
    expect(torch.ones([3, 2]).T).toEqual(torch.ones([2, 3]));
    expect(torch.tensor([1])).not.toEqual([1]);
    expect(() => expect(torch.tensor([1, 27])).toEqual(torch.tensor([1, 38]))).toThrow(/27.*38|38.*27/s);
  });

  test("errors are the sandbox's own, and name the test's line", () => {
    expect(() => torch.ones([2]).add("1")).toThrow(TypeError);
    expect(() => torch.jit((x) => x.item())(torch.ones([]))).toThrow(/cases\.cjs:\d+/);
  });
};
