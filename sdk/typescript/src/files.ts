// Files travel over HTTP, by signed addresses that need no token.

import type { Media } from "./types.js";

/** A file could not be downloaded or uploaded. */
export class FileError extends Error {
  override name = "FileError";
}

/** The bytes of a file to upload. A Blob from fs.openAsBlob is streamed. */
export type FileContent = Blob | Uint8Array | string;

/** Returns the bytes of a file in a request to an agent or a connector. */
export async function download(media: Media, signal?: AbortSignal): Promise<Buffer> {
  if (!media.download_url) {
    throw new FileError(`the file is not stored: ${media.error ?? "it has only a url or a path"}`);
  }
  const response = await transfer(new URL(media.download_url), { signal });
  return Buffer.from(await response.arrayBuffer());
}

/** Stores a file at an upload address. Without a type, chatweir tells it from the bytes. */
export async function upload(url: string, content: FileContent, name: string, contentType?: string, signal?: AbortSignal): Promise<Media> {
  const address = new URL(url);
  address.searchParams.set("name", name);
  const headers = { "Content-Type": contentType || (content instanceof Blob && content.type) || "application/octet-stream" };
  const response = await transfer(address, { method: "POST", headers, body: content, signal });
  return (await response.json()) as Media;
}

async function transfer(address: URL, options: RequestInit): Promise<Response> {
  const response = await fetch(address, options).catch((cause: unknown) => {
    options.signal?.throwIfAborted();
    throw new FileError(`the transfer with ${address.host} failed; check http.url and limits.file`, { cause });
  });
  if (!response.ok) {
    throw new FileError(`${response.status}: ${(await response.text()).slice(0, 300).trim()}`);
  }
  return response;
}
