/** A fault in the project, which is shown without a stack. */
export class BuildError extends Error {}
