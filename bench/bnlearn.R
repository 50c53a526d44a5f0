# Times bnlearn on a CSV file of labels, and prints the seconds and a score.
#   bnlearn.R FILE scores PARENTS   the time is per local score, with K2
#   bnlearn.R FILE hc|tabu          the score is the network's BIC
suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], colClasses = "factor", na.strings = "", check.names = FALSE)

# bnlearn refuses constant columns, which add nothing to a score.
rows <- rows[sapply(rows, nlevels) > 1]

if (arguments[2] == "scores") {
  # In this network all nodes but the first few have that many parents. One call scores them all.
  n_parents <- as.integer(arguments[3])
  nodes <- names(rows)
  network <- empty.graph(nodes)
  arcs(network) <- do.call(rbind, lapply((n_parents + 1):length(nodes), function(child)
    cbind(nodes[(child - n_parents):(child - 1)], nodes[child])))
  repeats <- 200
  seconds <- system.time(for (i in 1:repeats) total <- score(network, rows, type = "k2"))
  cat(seconds[["elapsed"]] / repeats / length(nodes), format(total, digits = 15))
} else {
  seconds <- system.time(network <- match.fun(arguments[2])(rows, score = "bic"))
  cat(seconds[["elapsed"]], format(score(network, rows, type = "bic"), digits = 15))
}
