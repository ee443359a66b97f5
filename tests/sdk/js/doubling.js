import assert from "node:assert";

// One suite for both of the SDK's test-runner integrations.
export function describeDoubling(ls) {
  ls.describe("doubling", () => {
    const cases = [1, 2].map((n) => ({ inputs: { n }, referenceOutputs: { answer: 2 * n } }));
    ls.test.each(cases)("doubles", ({ inputs, referenceOutputs }) => {
      const outputs = { answer: inputs.n + inputs.n };
      ls.logOutputs(outputs);
      ls.logFeedback({ key: "size", score: outputs.answer });
      assert.deepEqual({ ...outputs }, { ...referenceOutputs });
    });
  });
}
