const web = {
  ByteLengthQueuingStrategy: globalThis.ByteLengthQueuingStrategy,
  CompressionStream: globalThis.CompressionStream,
  CountQueuingStrategy: globalThis.CountQueuingStrategy,
  DecompressionStream: globalThis.DecompressionStream,
  ReadableByteStreamController: globalThis.ReadableByteStreamController,
  ReadableStream: globalThis.ReadableStream,
  ReadableStreamBYOBReader: globalThis.ReadableStreamBYOBReader,
  ReadableStreamBYOBRequest: globalThis.ReadableStreamBYOBRequest,
  ReadableStreamDefaultController: globalThis.ReadableStreamDefaultController,
  ReadableStreamDefaultReader: globalThis.ReadableStreamDefaultReader,
  TextDecoderStream: globalThis.TextDecoderStream,
  TextEncoderStream: globalThis.TextEncoderStream,
  TransformStream: globalThis.TransformStream,
  TransformStreamDefaultController: globalThis.TransformStreamDefaultController,
  WritableStream: globalThis.WritableStream,
  WritableStreamDefaultController: globalThis.WritableStreamDefaultController,
  WritableStreamDefaultWriter: globalThis.WritableStreamDefaultWriter,
};

export const { ByteLengthQueuingStrategy, CountQueuingStrategy, CompressionStream, DecompressionStream } = web;
export const { ReadableStream, ReadableStreamDefaultController, ReadableStreamDefaultReader } = web;
export const { ReadableByteStreamController, ReadableStreamBYOBReader, ReadableStreamBYOBRequest } = web;
export const { TextDecoderStream, TextEncoderStream, TransformStream, TransformStreamDefaultController } = web;
export const { WritableStream, WritableStreamDefaultController, WritableStreamDefaultWriter } = web;
export default web;
