export const isMainThread = true;
export const parentPort = null;
export const workerData = null;
export const threadId = 0;
export default { isMainThread, parentPort, workerData, threadId };
