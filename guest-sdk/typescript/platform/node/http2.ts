/** Packages read these constants as they load, even if they then use HTTP/1.1. */
export const constants = {
  HTTP2_HEADER_AUTHORITY: ":authority",
  HTTP2_HEADER_METHOD: ":method",
  HTTP2_HEADER_PATH: ":path",
  HTTP2_HEADER_SCHEME: ":scheme",
  HTTP2_HEADER_STATUS: ":status",
  HTTP2_METHOD_CONNECT: "CONNECT",
};

export default { constants };
