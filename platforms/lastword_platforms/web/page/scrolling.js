// The list follows its end, unless the person has scrolled up to read or is selecting text.

import { ui } from "./dom.js";

const NEAR_PIXELS = 40;

let isFollowing = true;
let lastTop = 0;

function isNearTheEnd() {
  const { scrollTop, scrollHeight, clientHeight } = ui.scroller;
  return scrollHeight - scrollTop - clientHeight < NEAR_PIXELS;
}

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && ui.entries.contains(selection.anchorNode);
}

function settle() {
  if (isSelecting()) isFollowing &&= isNearTheEnd();
  else if (isFollowing) ui.scroller.scrollTo(0, ui.scroller.scrollHeight);
  ui.toEnd.hidden = isFollowing || isNearTheEnd();
}

export function followTheEnd() {
  if (isSelecting()) getSelection().removeAllRanges();
  isFollowing = true;
  settle();
}

/** For when the person opens something above, which is to stay in view. */
export function stay() {
  isFollowing = false;
}

ui.scroller.onscroll = () => {
  isFollowing = isNearTheEnd() || (isFollowing && ui.scroller.scrollTop >= lastTop);
  lastTop = ui.scroller.scrollTop;
  ui.toEnd.hidden = isFollowing;
};
ui.toEnd.onclick = () => {
  ui.scroller.focus();
  followTheEnd();
};
const resizes = new ResizeObserver(settle);
for (const node of [ui.scroller, ui.entries, ui.thinking]) resizes.observe(node);
