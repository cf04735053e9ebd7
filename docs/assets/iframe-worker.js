// Browsers start no worker from a file, so there the search runs in a hidden frame.
// The theme would fetch a script for this from the internet, unless one has this name.
if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    constructor(src) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true });
      const inner = document.body.appendChild(frame).contentWindow;
      const script = Object.assign(inner.document.createElement("script"), { src });
      const loaded = new Promise((done) => (script.onload = done));
      const send = (to, data) => to.dispatchEvent(new MessageEvent("message", { data }));
      inner.postMessage = (data) => send(this, data);
      this.postMessage = (data) => loaded.then(() => send(inner, data));
      inner.document.head.append(script);
    }
  };
}
