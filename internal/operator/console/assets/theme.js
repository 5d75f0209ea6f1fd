// Runs before the first paint, so that a chosen theme or direction doesn't flash the other one.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
document.documentElement.dir = localStorage.getItem("dir") ?? (/^(ar|ckb|dv|fa|he|ps|ur|yi)\b/.test(navigator.language) ? "rtl" : "ltr");
