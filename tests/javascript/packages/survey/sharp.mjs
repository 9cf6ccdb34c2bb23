import sharp from "sharp";

export const cases = {
  "an image": () =>
    sharp({ create: { width: 1, height: 1, channels: 3, background: "red" } })
      .png()
      .toBuffer(),
};
