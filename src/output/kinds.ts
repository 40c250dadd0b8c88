/** Gives the file in pieces, because a report can be larger than the longest string. */
type Renderer<Result> = (result: Result) => Iterable<string>;

/** What loads the renderer for each extension that `-o` takes. */
export type OutputKinds<Result> = Partial<Record<`.${string}`, () => Promise<Renderer<Result>>>>;
