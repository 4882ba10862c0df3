# mirt's graded model with correlated traits, each measured by the next few items.
# Settings: the count of traits. `other` has their correlations, the lower triangle by column.
source("exchange.R")
colnames(votes) <- paste0("i", seq_len(shape[2]))
count <- settings[1]
each <- shape[2] / count
traits <- paste0("F", seq_len(count))
lines <- sprintf("%s = %d-%d", traits, each * (seq_len(count) - 1) + 1, each * seq_len(count))
model <- paste(c(lines, paste("COV =", paste(traits, collapse = "*"))), collapse = "\n")
fit <- timed(function() mirt::mirt(votes, model, "graded", method = "MHRM", verbose = FALSE), 1)
found <- mirt::coef(fit, simplify = TRUE)
signs <- sign(colSums(found$items[, seq_len(count)] * (seq_len(shape[2]) %% each == 3)))
hand_back("theta", numeric(shape[1]))
hand_back("other", (found$cov * outer(signs, signs))[lower.tri(found$cov)])
