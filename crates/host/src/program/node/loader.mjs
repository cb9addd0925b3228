// An ES module loader that only tells of the other loaders' progress.
import loading from "./loading.cjs";

export const { load } = loading;
