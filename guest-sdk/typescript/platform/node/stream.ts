import Stream from "readable-stream/lib/stream.js";
import { addWebConversions } from "./internal/web-streams.ts";

addWebConversions();

export import Readable = Stream.Readable;
export import Writable = Stream.Writable;
export import Duplex = Stream.Duplex;
export import Transform = Stream.Transform;
export import PassThrough = Stream.PassThrough;
export const { addAbortSignal, compose, destroy, finished, pipeline, promises } = Stream;
export const { isDestroyed, isDisturbed, isErrored, isReadable, isWritable } = Stream;
export const { getDefaultHighWaterMark, setDefaultHighWaterMark } = Stream;
export { Stream };
export default Stream;
